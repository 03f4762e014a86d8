"""A runbook as one HTML page that needs nothing else, since the network may be what is broken."""

import base64
import hashlib
from collections.abc import Mapping
from html import escape
from importlib import resources
from urllib.parse import urlencode

from markdown_it import MarkdownIt

from triton_obs.runbooks import INDEX, pages
from triton_obs.runbooks.blanks import blanks_in, fill

_STYLE, _SCRIPT = (
    resources.files(__package__).joinpath(name).read_text(encoding="utf-8")
    for name in ("page.css", "page.js")
)


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


CONTENT_POLICY = f"default-src 'none'; style-src {_hash(_STYLE)}; script-src {_hash(_SCRIPT)}; img-src data:"

_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table")


def render(name: str, values: Mapping[str, str], notice: str = "") -> str:
    """`values` fill the blanks, and follow the reader from page to page."""
    text = pages()[name]
    heading, _, rest = text.partition("\n")
    title = escape(heading.removeprefix("# "))
    query = f"?{urlencode(values)}" if values else ""
    tokens = _MARKDOWN.parse(rest)
    for token in (each for block in tokens for each in (block, *(block.children or ()))):
        if token.type in ("fence", "code_inline"):
            token.content = fill(token.content, token.info, values)
        elif token.type == "link_open":
            token.attrs["href"] = str(token.attrs["href"]).removesuffix(".md") + query
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>{_STYLE}</style>
{"" if name == INDEX else f'<nav><a href="{INDEX}{escape(query)}">All runbooks</a></nav>'}
<main>
{f'<p role="alert">{escape(notice)}</p>' if notice else ""}
<h1>{title}</h1>
{_form(blanks_in(text), values)}
{_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {})}
</main>
<script>{_SCRIPT}</script>
</html>
"""


def _form(blanks: list[str], values: Mapping[str, str]) -> str:
    if not blanks:
        return ""
    fields = "".join(
        f'<label>{name}<input name="{name}" value="{escape(values.get(name, ""))}" '
        'autocapitalize="none" autocorrect="off" spellcheck="false"></label>'
        for name in dict.fromkeys([*blanks, *values])
    )
    summary = f"For {escape(', '.join(values.values()))}" if values else "Fill in the queries and commands"
    return f"<details><summary>{summary}</summary><form>{fields}<button>Fill in</button></form></details>"
