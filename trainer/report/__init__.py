"""One HTML file that needs nothing else: sections of text, a table and a picture."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from rl2mcu import __version__
from rl2mcu.files import write_whole
from rl2mcu.templates import templates


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    table: Sequence[Sequence[str]] = ()
    """The first row is the header."""
    picture: bytes = b""
    """A PNG."""


def write_report(path: Path, title: str, sections: Iterable[Section]) -> None:
    page = templates(__name__, base64=_base64).get_template("report.html.j2")
    write_whole(path, page.render(title=title, sections=sections, version=__version__))


def _base64(data: bytes) -> str:
    return b64encode(data).decode()
