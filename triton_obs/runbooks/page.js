// A button under each query and command. Without HTTPS there is no clipboard API, so it copies a selection.
for (const block of document.querySelectorAll("pre")) {
  const button = document.createElement("button");
  button.className = "copy";
  button.textContent = block.querySelector(".language-promql") ? "Copy query" : "Copy command";
  button.addEventListener("click", () => {
    getSelection().selectAllChildren(block);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  });
  block.after(button);
}
