"""One HTML file that needs nothing else: sections of text, a table and a picture."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from rl2mcu import __version__
from rl2mcu.files import write_whole


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    table: Sequence[Sequence[str]] = ()
    """The first row is the header."""
    picture: bytes = b""
    """A PNG."""


def write_report(path: Path, title: str, sections: Iterable[Section]) -> None:
    pages = Environment(
        loader=PackageLoader(__name__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["base64"] = lambda data: b64encode(data).decode()
    page = pages.get_template("report.html.j2")
    write_whole(path, page.render(title=title, sections=sections, version=__version__))
