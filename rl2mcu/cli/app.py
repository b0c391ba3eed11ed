"""The `rl2mcu` program: its commands and its exit statuses."""

import sys
from importlib import import_module

import typer

import rl2mcu
from rl2mcu.cli.shared import print_json
from rl2mcu.errors import InputError, Rl2mcuError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


@app.callback()
def _program() -> None:
    """Train a controller by reinforcement learning and run it as C on a microcontroller."""


for _name in rl2mcu.__all__:
    app.command()(getattr(import_module(f"rl2mcu.cli.{_name}"), _name))


def main() -> None:
    try:
        app(prog_name="rl2mcu")
    except Rl2mcuError as error:
        _fail(error)
    except OSError as error:
        _fail(InputError(f"{error.filename}: {error.strerror}" if error.filename else str(error)))


def _fail(error: Rl2mcuError) -> None:
    if "--json" in sys.argv:
        print_json({"error": str(error)})
    print(f"rl2mcu: {error}", file=sys.stderr)
    sys.exit(error.exit_status)
