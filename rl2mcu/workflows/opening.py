"""POLICY and --task, as every command understands them."""

from pathlib import Path

from rl2mcu.codegen.actor import Actor
from rl2mcu.codegen.importers import load_actor
from rl2mcu.trainer.task import Task, built_in_tasks, load_task, task_of
from rl2mcu.trainer.task.files import GYM


def open_with_task(
    policy: str | Path,
    task: str | Path | None = None,
    *,
    output: str | None = None,
    normalize: str | Path | None = None,
) -> tuple[Actor, Task]:
    """The actor and its task: the one named, or else the one that it learned."""
    rig = None if task is None else load_task(task).rig
    statistics = None if normalize is None else Path(normalize)
    actor = load_actor(Path(policy), output=output, normalize=statistics, rig=rig)
    return actor, task_of(actor.policy, task)


def is_task(spec: str | Path) -> bool:
    """For commands that take a task in the place of a policy."""
    path = Path(spec)
    named = str(spec).lower() in built_in_tasks() or str(spec).startswith(GYM)
    return named or path.suffix.lower() == ".toml" or (path / "task.toml").is_file()
