"""Fit a task's plant to a rig's logs, and write the task to retrain from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rl2mcu.edits import write_results
from rl2mcu.errors import CheckError, InputError
from rl2mcu.host.recording.log import open_log, read_stretches
from rl2mcu.rig import Floats, names
from rl2mcu.terminal import say
from rl2mcu.trainer.identification import identify_plant
from rl2mcu.trainer.identification.estimates import Estimate
from rl2mcu.trainer.identification.fitted_task import FittedTask
from rl2mcu.trainer.identification.judge import Judgement
from rl2mcu.trainer.identification.rows import is_sent_in_its_row
from rl2mcu.trainer.identification.windows import Array, LoggedRun
from rl2mcu.trainer.report.plots import as_png, signal_panels
from rl2mcu.trainer.task import Task

PLOTTED_RUNS = 12

Logs = str | Path | Sequence[str | Path]


@dataclass(frozen=True)
class Identified:
    task: Path
    plot: Path
    learned: Path | None
    """What the equations miss, or the whole plant, if that was learned."""
    parameters: dict[str, Estimate]
    undetermined: dict[str, float]
    """Taken to have these values, as the data cannot fix them."""
    rms_error: dict[str, float]
    """Of the equations on what they were fitted to, for each measured signal."""
    check_error: dict[str, float]
    """RMS of the written task as it runs free, through data that it was not fitted to."""
    check_seconds: float
    """The length of each free run."""
    explained: dict[str, float]
    """The share of each signal's motion in those runs that the written task foresees."""
    equations_explain: dict[str, float]
    """Likewise of its equations alone."""
    equations_suffice: bool
    rig_seconds: float


def identify(logs: Logs, *, task: str | Path, output: str | Path, check: Logs = ()) -> Identified:
    """The fit is judged on `check`, or else on a part of `logs` that a second fit leaves out.
    The plot of that, and whatever was learned, go beside `output`."""
    written, to_fit, to_check = Path(output), _paths(logs), _paths(check)
    fitted = FittedTask(written, task)
    loaded = fitted.load()
    if loaded.gym:
        _ = loaded.plant  # which refuses, before any log is read
    if both := {path.resolve() for path in to_fit} & {path.resolve() for path in to_check}:
        raise InputError(f"{min(both).name} is fitted, so it is no check: check with another log")
    runs, is_ours = _read(to_fit, loaded)
    found = identify_plant(loaded, runs, _read(to_check, loaded)[0])
    if not is_ours and is_sent_in_its_row(loaded, runs, found.delay):
        say("Each command answers the readings in its own row, so it counts as sent after them.")
        found = found.a_tick_sooner()
    plot = written.with_name(f"{written.stem}-fit.png")
    write_results(plot.parent, {plot.name: _picture(loaded, found.judgement)})

    def by_signal(values: Array | None) -> dict[str, float]:
        listed = [] if values is None else values.tolist()
        return dict(zip(names(loaded.measured), listed, strict=False))

    errors, explained = by_signal(found.judgement.errors), by_signal(found.judgement.explained)
    if found.doubt:
        shares = ", ".join(f"{share:.0%} of {name}" for name, share in explained.items())
        raise CheckError(
            f"{found.doubt} (the fit explains {shares}, and is plotted in {plot})",
            {"check_error": errors, "explained": explained, "equations_suffice": False},
        )
    return Identified(
        task=written,
        plot=plot,
        learned=fitted.write(found.changes),
        parameters=found.fitted,
        undetermined=found.undetermined,
        rms_error=by_signal(found.errors),
        check_error=errors,
        check_seconds=found.judgement.ticks * loaded.rig.period,
        explained=explained,
        equations_explain=by_signal(found.equations.explained if found.equations else None),
        equations_suffice=found.equations_suffice,
        rig_seconds=sum(len(commands) for _, commands in runs) * loaded.rig.period,
    )


def _paths(logs: Logs) -> list[Path]:
    return [Path(logs)] if isinstance(logs, str | Path) else [Path(log) for log in logs]


def _read(paths: list[Path], task: Task) -> tuple[list[LoggedRun], bool]:
    """Their runs, and whether rl2mcu wrote any of them."""
    runs, is_ours = list[LoggedRun](), False
    for path in paths:
        log = open_log(path, task.rig, task.declared.columns)
        stretches = read_stretches(log, task.rig, landings=True)
        runs += [(stretch.readings, stretch.commands) for stretch in stretches]
        is_ours |= log.is_ours
        for note in log.notes:
            say(note)
    if paths and not runs:
        raise InputError(f"{paths[0]} has no unbroken ticks of control: record a longer run")
    return runs, is_ours


def _picture(task: Task, judgement: Judgement) -> bytes:
    """Some of the free runs, end to end with a break between."""
    count = judgement.measured.shape[2]
    shown = np.unique(np.linspace(0, count - 1, PLOTTED_RUNS).astype(int))

    def curves(values: Floats) -> tuple[Array, dict[str, Floats]]:
        broken = np.pad(values[..., shown], [(0, 1), (0, 0), (0, 0)], constant_values=np.nan)
        rows = np.hstack([*broken.T])
        times = np.arange(rows.shape[1], dtype=float) * task.rig.period
        return times, dict(zip(names(task.measured), rows, strict=True))

    runs = {"measured": curves(judgement.measured), "predicted": curves(judgement.predicted)}
    return as_png(signal_panels(task.measured[:8], runs))
