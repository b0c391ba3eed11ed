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
    from rl2mcu.terminal import say
    from rl2mcu.workflows.build import build

    built = build(project, offline=offline)
    if json:
        print_json(built)
        return
    for warning in built.warnings:
        say(warning)
    print_rows([("Firmware", built.firmware), ("Size", size(built.flash_bytes, built.ram_bytes))])


def size(flash_bytes: int, ram_bytes: int | None) -> str:
    if ram_bytes is None:
        return f"{flash_bytes:,} bytes"
    return f"{flash_bytes:,} bytes of flash; {ram_bytes:,} of RAM, and the stack"
