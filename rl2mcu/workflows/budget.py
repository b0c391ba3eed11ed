"""Flash, RAM and step time against a board's limits, for a policy or a task yet to be trained."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

from rl2mcu.codegen.calibration import read_observations
from rl2mcu.codegen.export import UNKNOWN_PERIOD, export
from rl2mcu.codegen.fixed.table import ENCODINGS, table_bytes
from rl2mcu.errors import InputError
from rl2mcu.firmware.boards import QUANSER, board_named
from rl2mcu.host.budget.demands import demands_of
from rl2mcu.host.budget.stand_ins import corner_of, untrained
from rl2mcu.host.budget.verdict import Budget, judge
from rl2mcu.policy import Policy, Table
from rl2mcu.trainer.task import load_task, task_of
from rl2mcu.workflows.opening import is_task, open_actor

if TYPE_CHECKING:
    import torch

_UNTRAINED_NETWORK = (
    "This is for an untrained network in 16 bits. Trained weights may need wider arithmetic: "
    "--precise shows the most that it can cost."
)
_NOT_RUN = (
    "The AVR code was not run, so its figures are loose bounds. Measuring takes avr-gcc, "
    "simavr, and weights that an AVR can hold."
)
_ANY_ERROR = 1e30


def budget(
    policy: "str | Path | Policy | torch.nn.Module",
    board: str,
    *,
    max_bytes: int | None = None,
    algo: str | None = None,
    floating: bool = False,
    input_range: float | None = None,
    calibrate: str | Path | None = None,
    tolerance: float | None = None,
    precise: bool = False,
    encoding: str | None = None,
    learn: bool = False,
    task: str | Path | None = None,
    output: str | None = None,
    normalize: str | Path | None = None,
) -> Budget:
    """For the firmware that `generate` would write with these options. See `Budget.fits`."""
    if board == QUANSER:
        raise InputError("the quanser target is a PC, which has no budget: name a board")
    target, notes = board_named(board), []
    if isinstance(policy, str | Path) and is_task(policy):
        task, declared = task or policy, load_task(policy)
        if not algo and (learn or ("q" in declared.data and not declared.gym)):
            algo = "q"
            notes.append("This is for the task's grid: --algo ppo sizes its network.")
        policy, tolerance = untrained(declared, algo or "ppo"), _ANY_ERROR
        if not (isinstance(policy.actor, Table) or precise or floating):
            notes.append(_UNTRAINED_NETWORK)
    elif algo:
        raise InputError("--algo is for a task: a policy has its actor already, so leave it out")
    load = partial(open_actor, task=task, output=output, normalize=normalize)

    # A table that flash cannot hold is not worth compiling, and may not even fit this computer.
    actor = None if isinstance(policy, Policy) else load(policy)
    own = actor.policy if actor else cast(Policy, policy)
    table = own.actor if own and isinstance(own.actor, Table) else None
    stored = "float32" if floating else encoding if encoding in ENCODINGS else "action"
    too_large = table and table_bytes(table.values.shape, stored) > target.chip.flash_bytes
    actor = load(corner_of(own, table)) if own and table and too_large else actor or load(policy)

    exported = export(
        actor,
        cpu=target.chip.cpu,
        floating=floating,
        input_range=input_range,
        calibration=read_observations(calibrate, actor) if calibrate else None,
        tolerance=tolerance,
        precise=precise,
        encoding=encoding,
        verified=False,
    )
    if learn:
        from rl2mcu.host.learning.on_board import with_learning

        exported = with_learning(exported, task_of(actor.policy, task))
    demands = demands_of(exported, target)
    if not demands.measured:
        notes.append(_NOT_RUN)
    if table and too_large:
        demands = demands.with_table(table.values.shape, stored)
    if not actor.rig:
        notes.append(f"The period is taken as {UNKNOWN_PERIOD:g} s: --task sets it.")
    return judge(demands, target, exported.rig, max_bytes, (*exported.notes, *notes))
