"""The commands that work on tasks and policies in simulation."""

from pathlib import Path
from typing import Annotated, Unpack

import typer

import rl2mcu
from rl2mcu.cli.options import JsonOption, PolicyArgument, SetOption, by_name
from rl2mcu.cli.output import show, tell
from rl2mcu.codegen.options import CommandOptions
from rl2mcu.trainer.learners import ALGO_HELP

LIKE_HELP = "motor, ballbeam, maglev, tclab, balancer, cartpole, or a built-in task."


def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="Where to write.")] = Path(
        "runs/demo"
    ),
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same policy.")] = 0,
    as_json: JsonOption = False,
) -> None:
    """Train a built-in task, turn it into C, and run it on the virtual board."""
    result = rl2mcu.demo(output, seed=seed)
    ending = f", then stopped: {result.fault}" if result.fault else ""
    figures = [
        ("  Balanced", f"{result.balanced_s:g} s{ending}"),
        ("  A step", f"{result.cycles:,} cycles"),
        ("  Flash", f"{result.flash_bytes:,} bytes"),
        ("  RAM", f"{result.ram_bytes:,} bytes"),
        ("  Largest error", f"{result.max_error:.2g} of duty"),
    ]
    commands = [
        (f"  rl2mcu evaluate {result.policy}", "# set it beside the kit's gains"),
        (f"  rl2mcu console {result.policy}", "# watch it and push it"),
        (f"  rl2mcu flash {result.policy} --board nano_33_iot", "# put it on a real one"),
    ]
    files = f"\nThe plot is {result.plot}, and the C is in {result.code}. Next, try:"
    show(result, as_json, "\nOn an emulated Cortex-M0+:", figures, files, commands)
    raise typer.Exit(1 if result.fault else 0)


def new(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder to start.")],
    like: Annotated[str | None, typer.Option("--from", metavar="TASK", help=LIKE_HELP)] = None,
    as_json: JsonOption = False,
) -> None:
    """Start a task, a plant and a driver for a rig of your own."""
    result = rl2mcu.new(folder, like=like)
    roles = [
        (result.task, "signals, limits, ranges and the goal"),
        (result.plant, "the equations"),
        (result.driver, "reads the sensors and writes the actuators"),
    ]
    next_step = f'\nNext: rl2mcu train "{result.task}" -o "{folder / "run"}"'
    show(result, as_json, [role for role in roles if role[0]], next_step)


def train(
    task: Annotated[
        str, typer.Argument(metavar="TASK", help="A built-in task, a task file, gym:ID or ENV.py.")
    ],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="RUN", help="A new folder.")],
    algo: Annotated[str | None, typer.Option(help=ALGO_HELP)] = None,
    seed: Annotated[int | None, typer.Option(help="The same seed gives the same policy.")] = None,
    steps: Annotated[int | None, typer.Option(help="In place of the task's own count.")] = None,
    start: Annotated[
        Path | None, typer.Option("--from", metavar="POLICY", help="Begin with this policy.")
    ] = None,
    normalize: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The VecNormalize statistics of --from.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the run in RUN.")] = False,
    port: Annotated[
        str | None,
        typer.Option(help="Learn on the rig at a serial device, a pyserial URL, auto or virtual."),
    ] = None,
    on: Annotated[
        str | None,
        typer.Option(metavar="board|host", help="Where the policy runs; the board, if it can."),
    ] = None,
    minutes: Annotated[float | None, typer.Option(help="Of rig time in all; 10 if unset.")] = None,
    parameters: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Learn a policy for a task, in simulation or on a rig, and write RUN/policy.onnx."""
    trained = rl2mcu.train(
        task,
        output,
        algo=algo,
        seed=seed,
        steps=steps,
        start=start,
        normalize=normalize,
        resume=resume,
        port=port,
        on=on,
        minutes=minutes,
        parameters=by_name(parameters),
    )
    rows = [
        ("Policy", trained.policy),
        ("Report", trained.report),
        ("Training", f"{trained.steps:,} steps in {trained.seconds:.1f} s"),
    ]
    if rig := trained.rig:
        rows += [
            ("Rig time", f"{trained.rig_seconds / 60:.1f} min in {rig.episodes} episodes"),
            ("Link", f"policy on the {rig.on}, {rig.missed} ticks missed, {rig.lost} lost"),
            ("Log", rig.log),
            *(
                (title, f"{test.seconds:.1f} s within the limits, reward {test.reward:.3g} a step")
                for title, test in (("First test", rig.first_test), ("Best test", rig.best_test))
                if test
            ),
        ]
        show(trained, as_json, rows, f"\n{rig.verdict}" if rig.verdict else None)
        raise typer.Exit(1 if rig.misses_goal else 0)
    if goal := trained.goal:
        show(trained, as_json, [*rows, ("Kept", goal.kept)], "", goal.table, "", goal.verdict)
        raise typer.Exit(0 if goal.passed else 1)
    rows.append(("Reward", f"{trained.reward:.3g} a step"))
    if trained.broken:
        names = ", ".join(trained.broken)
        tell(f"The policy breaks constraints of its task: {names}. `evaluate` says by how much.")
    show(trained, as_json, rows)
    raise typer.Exit(1 if trained.broken else 0)


def evaluate(
    policy: PolicyArgument,
    report: Annotated[
        Path | None, typer.Option("--report", "-o", help="The HTML report; else beside the policy.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Draws the trial's runs.")] = 0,
    as_json: JsonOption = False,
    **options: Unpack[CommandOptions],
) -> None:
    """Try a policy in closed loop: float, fixed point and a classical baseline."""
    result = rl2mcu.evaluate(policy, report=report, seed=seed, **options)
    tables = [[[title, *header[1:]], *rows] for title, (header, *rows) in result.tables.items()]
    ending = f"The C's hash: {result.hash:08x}\nReport: {result.report}\n{result.verdict}"
    tell(*result.notes)
    show(result, as_json, *(part for table in tables for part in (table, "")), ending)
    raise typer.Exit(0 if result.passed else 1)


def identify(
    logs: Annotated[list[Path], typer.Argument(metavar="LOG...", help="CSV logs of the rig.")],
    task: Annotated[str, typer.Option(help="The task whose plant to fit.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The task file to write.")],
    check: Annotated[
        list[Path] | None,
        typer.Option(metavar="LOG", help="Judge the fit by this log, not by a part held back."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Fit a plant to a rig's logs, and learn what its equations miss."""
    result = rl2mcu.identify(logs, task=task, output=output, check=check or ())
    parameters = [
        [name, f"{x.nominal:.4g}", f"{x.value:.4g}", "{:.3g} to {:.3g}".format(*x.training_range)]
        for name, x in result.parameters.items()
    ]
    shares = {"Explained": result.explained}
    if result.learned and result.equations_explain:
        shares["By the equations alone"] = result.equations_explain
    readings = [
        [name, f"{error:.2g}", *(f"{100 * share[name]:.1f} %" for share in shares.values())]
        for name, error in result.check_error.items()
    ]
    why = "cannot tell them from what was learned" if result.learned else "cannot fix them"
    unfixed = f"Taken as known, since these logs {why}: {', '.join(result.undetermined)}"
    if result.equations_suffice:
        verdict = "The equations suffice for these logs."
    elif not result.learned:
        verdict = (
            "The equations miss something that could not be learned, or the rig was disturbed."
        )
    elif result.equations_explain:
        verdict = f"The equations miss something, which was learned: {result.learned}"
    else:
        verdict = f"The task has no equations, so its plant was learned: {result.learned}"
    show(
        result,
        as_json,
        [["Parameter", "Was", "Fitted", "Range"], *parameters] if parameters else None,
        unfixed if result.undetermined else None,
        f"\nIn free runs of {result.check_seconds:.3g} s through data that were not fitted:",
        [["Reading", "RMS error", *shares], *readings],
        f"\n{verdict}",
        f"Prediction against measurement: {result.plot}",
        f'Next: rl2mcu train "{result.task}" -o runs/refitted',
    )
