from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from rl2mcu.cli.generate import LearnOption
from rl2mcu.cli.rig_options import SetOption, by_name
from rl2mcu.cli.shared import (
    NormalizeOption,
    OutputOption,
    PolicyArgument,
    TaskOption,
    print_json,
)


def emulate(
    policy: PolicyArgument,
    parameters: SetOption = None,
    image: Annotated[
        Path | None, typer.Option(metavar="ELF", help="Boot this SAMD21 firmware on a chip model.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Draws the noise and the starts.")] = 0,
    learn: LearnOption = False,
    task: TaskOption = None,
    output: OutputOption = None,
    normalize: NormalizeOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
) -> None:
    """Serve a virtual board on a port, in real time, until Ctrl-C."""
    from rl2mcu.workflows.emulate import Serving, emulate

    events = emulate(
        policy,
        task=task,
        parameters=by_name(parameters),
        image=image,
        seed=seed,
        learn=learn,
        output=output,
        normalize=normalize,
    )
    with suppress(KeyboardInterrupt):
        for event in events:
            if as_json:
                print_json(event)
            elif isinstance(event, Serving):
                print(f"A virtual {event.rig} is on {event.port}. Ctrl-C ends it.", flush=True)
            else:
                why = f": {event.advice}" if event.advice else ""
                print(f"{event.seconds:8.2f} s  {event.state}{why}", flush=True)
