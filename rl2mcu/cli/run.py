from pathlib import Path
from typing import Annotated

import typer

from rl2mcu.cli.rig_options import PortOption, SetOption, by_name
from rl2mcu.cli.shared import (
    JsonOption,
    NormalizeOption,
    OutputOption,
    PolicyArgument,
    TaskOption,
    print_json,
    print_rows,
)


def run(
    policy: PolicyArgument,
    port: PortOption = "virtual",
    on: Annotated[
        str, typer.Option(metavar="board|host", help="Where the policy is computed.")
    ] = "board",
    seconds: Annotated[
        float | None, typer.Option(help="Else until Ctrl-C, or 60 on the virtual board.")
    ] = None,
    log: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Record each tick; a log is continued.")
    ] = None,
    target: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="As in pitch_target=10deg.")
    ] = None,
    parameters: SetOption = None,
    task: TaskOption = None,
    output: OutputOption = None,
    normalize: NormalizeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run a policy on a rig, and record it."""
    from rl2mcu.workflows.run import run

    ran = run(
        policy,
        port,
        on=on,
        seconds=seconds,
        log=log,
        task=task,
        targets=by_name(target),
        parameters=by_name(parameters),
        output=output,
        normalize=normalize,
    )
    if as_json:
        print_json(ran)
    else:
        trip = f"{ran.round_trip_ms:.2f} ms a round trip, " if ran.round_trip_ms else ""
        rows = [
            ("Ran", f"{ran.seconds:g} s ({ran.ticks:,} ticks) on the {ran.on}, at {ran.port}"),
            ("Link", f"{trip}{ran.missed} missed, {ran.lost} lost, {ran.bad_frames} bad frames"),
            ("Load", ran.load_percent and f"at most {ran.load_percent} % of the period"),
            ("Log", ran.log),
            ("Fault", ran.advice),
        ]
        print_rows(row for row in rows if row[1])
    raise typer.Exit(1 if ran.fault else 0)
