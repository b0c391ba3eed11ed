from pathlib import Path
from typing import Annotated

import typer

from rl2mcu.cli.shared import JsonOption, print_json, print_rows


def train(
    task: Annotated[
        str, typer.Argument(metavar="TASK", help="A built-in task, a task file, or gym:ID.")
    ],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="RUN", help="A new folder.")],
    algo: Annotated[str | None, typer.Option(help="ppo (the default), sac or q.")] = None,
    seed: Annotated[int | None, typer.Option(help="The same seed gives the same policy.")] = None,
    steps: Annotated[int | None, typer.Option(help="In place of the task's own count.")] = None,
    start: Annotated[
        Path | None, typer.Option("--from", metavar="POLICY", help="Begin with this policy.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the run in RUN.")] = False,
    json: JsonOption = False,
) -> None:
    """Learn a policy for a task, and write RUN/policy.onnx."""
    from rl2mcu.workflows.train import train

    trained = train(task, output, algo=algo, seed=seed, steps=steps, start=start, resume=resume)
    if json:
        print_json(trained)
        return
    print_rows(
        [
            ("Policy", trained.policy),
            ("Report", trained.report),
            ("Training", f"{trained.steps:,} steps in {trained.seconds:.1f} s"),
            ("Reward", f"{trained.reward:.3g} a step"),
        ]
    )
