"""A policy as C for a CPU, or as a whole project for a board."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from rl2mcu.codegen.actor import Actor
from rl2mcu.codegen.calibration import read_observations
from rl2mcu.codegen.export import UNKNOWN_PERIOD, Export, export
from rl2mcu.codegen.fixed.table import ENCODINGS, has_table
from rl2mcu.codegen.render import SIGNATURE
from rl2mcu.codegen.shrink import export_within
from rl2mcu.controller import Controller
from rl2mcu.errors import InputError
from rl2mcu.files import write_whole
from rl2mcu.firmware.boards import QUANSER, board_named
from rl2mcu.host.budget.verdict import require_fit
from rl2mcu.host.platformio.project import cpu_for, write_project
from rl2mcu.policy import Policy
from rl2mcu.trainer.q.settings import blank_policy
from rl2mcu.trainer.task import load_task, task_of
from rl2mcu.workflows.opening import is_task, open_actor

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class Generated:
    folder: Path
    files: tuple[str, ...]
    """The policy's own files."""
    cpu: str
    board: str | None
    arithmetic: str
    fixed_point: bool
    max_error: float
    tolerance: float
    """Of the output that has the largest error."""
    checked: str
    weight_bytes: int
    shape: int
    hash: int
    notes: tuple[str, ...]


def generate(
    policy: "str | Path | Policy | torch.nn.Module",
    folder: str | Path,
    *,
    cpu: str | None = None,
    board: str | None = None,
    name: str = "policy",
    floating: bool = False,
    input_range: float | None = None,
    calibrate: str | Path | None = None,
    tolerance: float | None = None,
    precise: bool = False,
    encoding: str | None = None,
    max_bytes: int | None = None,
    learn: bool = False,
    task: str | Path | None = None,
    output: str | None = None,
    normalize: str | Path | None = None,
    example: object = None,
) -> Generated:
    """Nothing is written unless the C has been compiled, agrees with the policy, and fits.

    `example` holds the arguments of a torch module that takes more than observations.
    With `learn` the board goes on learning a table, which is empty if `policy` is a task.
    """
    folder = Path(folder)
    if board and (cpu or name != "policy"):
        raise InputError("a board has its own CPU and names: with --board, drop --cpu and --name")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file: give a folder to write into")
    if learn and board in (None, QUANSER):
        raise InputError("--learn needs the firmware of a microcontroller: name one with --board")
    if learn and isinstance(policy, str | Path) and is_task(policy):
        task, policy = task or policy, blank_policy(load_task(policy))
    cpu = cpu_for(board) if board else cpu or "portable"
    actor = open_actor(policy, task, output=output, normalize=normalize, example=example)
    make = partial(
        export,
        cpu=cpu,
        name=name,
        floating=floating,
        input_range=input_range,
        calibration=read_observations(calibrate, actor) if calibrate else None,
        tolerance=tolerance,
        precise=precise,
        encoding=encoding,
    )
    if max_bytes is None:
        exported = make(actor)
    else:
        encodings = [encoding] if encoding or floating or not has_table(actor) else ENCODINGS
        exported = export_within(max_bytes, actor, make, encodings, partial(_score, actor, task))
    if learn:
        from rl2mcu.host.learning.on_board import with_learning

        exported = with_learning(exported, task_of(actor.policy, task))
    notes = exported.notes
    if board:
        if board != QUANSER:
            require_fit(exported, board_named(board))
        notes += write_project(folder, exported, exported.rig, board, task).notes
        if not actor.rig:
            notes += (f"The project ticks every {UNKNOWN_PERIOD:g} s: --task sets the period.",)
    else:
        _write(folder, exported)
    return Generated(
        folder=folder,
        files=tuple(exported.files),
        cpu=cpu,
        board=board,
        arithmetic=exported.arithmetic,
        fixed_point=exported.program is not None,
        max_error=exported.max_error,
        tolerance=float(exported.design.allowed[exported.errors.argmax()]),
        checked=exported.checked,
        weight_bytes=exported.data_bytes,
        shape=exported.shape,
        hash=exported.hash,
        notes=notes,
    )


def _score(actor: Actor, task: str | Path | None, controller: Controller) -> float:
    from rl2mcu.trainer.evaluation import trial_for

    return trial_for(task_of(actor.policy, task)).score(controller)


def _write(folder: Path, exported: Export) -> None:
    for path in (folder / name for name in exported.files):
        if path.exists() and not path.read_bytes().startswith(SIGNATURE.encode()):
            raise InputError(f"{path} is not one that rl2mcu wrote: move it, or use --name")
    for name, text in exported.files.items():
        write_whole(folder / name, text)
