"""Writing results.md."""

from collections.abc import Iterable

from speakerbox.io.streams import open_output


def code(text: str) -> str:
    """A path or id as Markdown that shows it as it is."""
    fence = "`"
    while fence in text:
        fence += "`"
    padding = " " * (len(fence) > 1)
    return f"{fence}{padding}{' '.join(text.splitlines())}{padding}{fence}"


def write_paragraphs(name: str, paragraphs: Iterable[str]) -> None:
    with open_output(name) as stream:
        stream.write(("\n\n".join(paragraphs) + "\n").encode(errors="replace"))
