"""The options of the commands that drive a rig."""

from typing import Annotated

import typer

from rl2mcu.errors import InputError

PortOption = Annotated[
    str, typer.Option("--port", help="A serial device, a pyserial URL, auto or virtual.")
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Change a parameter of the virtual plant."),
]


def by_name(assignments: list[str] | None) -> dict[str, str]:
    values = {}
    for assignment in assignments or ():
        name, equals, value = assignment.rpartition("=")
        if not equals:
            raise InputError(f"write {assignment!r} as NAME=VALUE")
        values[name.strip()] = value.strip()
    return values
