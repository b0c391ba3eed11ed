"""`rl2mcu build`"""

from pathlib import Path
from typing import Annotated

import typer

from rl2mcu.cli.shared import JsonOption, print_json, print_rows

OfflineOption = Annotated[
    bool, typer.Option("--offline", help="Use the system's AVR toolchain, and download nothing.")
]


def build(
    project: Annotated[Path, typer.Argument(metavar="DIR", help="Made by `generate --board`.")],
    offline: OfflineOption = False,
    json: JsonOption = False,
) -> None:
    """Build a project with PlatformIO."""
    from rl2mcu.workflows.build import build

    built = build(project, offline=offline)
    if json:
        print_json(built)
        return
    print_rows(
        [
            ("firmware", built.firmware),
            ("flash", f"{built.flash_bytes:,} bytes"),
            ("RAM", f"{built.ram_bytes:,} bytes, and the stack"),
            *(("warning", warning) for warning in built.warnings),
        ]
    )
