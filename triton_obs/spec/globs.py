"""Globs over model names: `*` is any text, `?` is any one character, and all else is itself."""

import re

# Not re.escape: RE2 refuses some of its escapes.
_ESCAPED = str.maketrans({special: f"\\{special}" for special in r"\.+*?()|[]{}^$"})
_AS_REGEX = _ESCAPED | str.maketrans({"*": ".*", "?": "."})
_WILDCARD = re.compile(r"[*?]")


def pattern(glob: str) -> str:
    return glob.translate(_AS_REGEX)


def literal_pattern(text: str) -> str:
    return text.translate(_ESCAPED)


def specificity(glob: str) -> tuple[int, int]:
    """Greater is more specific: the count of literal characters, then of `?`."""
    single = glob.count("?")
    return len(glob) - glob.count("*") - single, single


def literal_ends(glob: str) -> tuple[str, str]:
    """The text before the first wildcard and after the last."""
    parts = _WILDCARD.split(glob)
    return parts[0], parts[-1]


def common_match(first: str, second: str) -> str | None:
    """A name that both globs match, if there is one."""
    pending = [(0, 0, "")]
    seen = set()
    while pending:
        i, j, name = pending.pop()
        if (i, j) in seen:
            continue
        seen.add((i, j))
        a, b = first[i : i + 1], second[j : j + 1]
        if not a and not b:
            return name or "x"
        literals = {a, b} - {"*", "?"}
        if a and b and len(literals) < 2:
            pending.append((i + (a != "*"), j + (b != "*"), name + (literals.pop() if literals else "x")))
        if a == "*":
            pending.append((i + 1, j, name))
        if b == "*":
            pending.append((i, j + 1, name))
    return None
