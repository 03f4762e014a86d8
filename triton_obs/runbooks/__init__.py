"""The runbooks: a Markdown page for each alert, named after it, and the guides that they share."""

from functools import cache
from importlib import resources

INDEX = "README"


@cache
def pages() -> dict[str, str]:
    """Each page's Markdown, by its name."""
    files = sorted(resources.files(__name__).joinpath("pages").iterdir(), key=lambda file: file.name)
    return {
        file.name.removesuffix(".md"): file.read_text(encoding="utf-8")
        for file in files
        if file.name.endswith(".md")
    }
