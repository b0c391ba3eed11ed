"""The `rl2mcu` program: its commands and its exit statuses."""

import atexit
import gc
import sys
from io import TextIOWrapper
from typing import Annotated, NoReturn

import typer

import rl2mcu
from rl2mcu.cli import deployment, operation, training
from rl2mcu.cli.options import with_flags
from rl2mcu.cli.output import print_json
from rl2mcu.errors import InputError, Rl2mcuError, unusable

INTERRUPTED = 130

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


@app.callback(invoke_without_command=True)
def _program(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """Train a controller by reinforcement learning and run it as C on a microcontroller."""
    if version or not context.invoked_subcommand:
        print(f"rl2mcu {rl2mcu.__version__}" if version else context.get_help())
        raise typer.Exit


for _name in rl2mcu.__all__:
    _command = (vars(training) | vars(deployment) | vars(operation))[_name]
    app.command(short_help=_command.__doc__)(with_flags(_command))


def main() -> None:
    # Libraries make many objects that last, and sweeping those would slow a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # redirected on Windows, it lacks most of Unicode
    try:
        status = app(prog_name="rl2mcu", standalone_mode=False)
    except KeyboardInterrupt:  # before typer has begun to catch it
        status = INTERRUPTED
    except Rl2mcuError as error:
        _fail(str(error), error.exit_status, **error.findings)
    except OSError as error:
        _fail(unusable(error), InputError.exit_status)
    except typer.TyperException as error:
        command = [word for word in sys.argv[1:2] if word in rl2mcu.__all__]
        manual = " ".join(["rl2mcu", *command, "--help"])
        _fail(f"{error.format_message()} (see `{manual}`)", InputError.exit_status)
    if status == INTERRUPTED:
        _fail("interrupted", INTERRUPTED)
    sys.exit(status)


def _fail(message: str, status: int, **findings: object) -> NoReturn:
    if "--json" in sys.argv:
        print_json({"error": message, **findings})
    print(f"rl2mcu: {message}", file=sys.stderr)
    sys.exit(status)
