"""The whole road for one rig: train the motorcycle, generate its C, balance it on a board."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from rl2mcu.codegen.kernels.measure import measure
from rl2mcu.codegen.render import fill
from rl2mcu.errors import InputError
from rl2mcu.files import write_whole
from rl2mcu.host.link.log import Stretch, read_stretches
from rl2mcu.rig import Rig, names
from rl2mcu.terminal import say
from rl2mcu.trainer.report.plots import signal_panels
from rl2mcu.workflows.generate import generate
from rl2mcu.workflows.opening import open_with_task
from rl2mcu.workflows.run import run
from rl2mcu.workflows.train import train

TASK, CPU, SECONDS = "motorcycle", "cortex-m0plus", 60.0
PLOTTED = ("lean", "wheel_speed", "duty")
PLOT = "balance.png"
TIMED_TICKS = 200


@dataclass(frozen=True)
class Demonstrated:
    balanced_s: float
    fault: str | None
    cycles: int
    """Of the slowest of the first steps, float in and float out, with no wait states."""
    flash_bytes: int
    ram_bytes: int
    """Both of the policy alone; RAM counts its stack."""
    max_error: float
    training_s: float
    policy: Path
    code: Path
    plot: Path


def demo(output: str | Path = "runs/demo", *, seed: int = 0) -> Demonstrated:
    """Replaces what an earlier demo left in `output`."""
    folder = Path(output)
    policy, code, plot = folder / "policy.onnx", folder / "c", folder / PLOT
    if policy.exists() and not plot.exists():
        raise InputError(f"{policy} is not from a demo, and would be lost: choose another folder")
    with TemporaryDirectory() as scratch:
        trained = train(TASK, scratch, seed=seed, report=False)
        say("Generating fixed-point C for a Cortex-M0+, and checking it against the policy.")
        generated = generate(trained.policy, code, cpu=CPU)
        say(f"Building the firmware, and balancing for {SECONDS:g} s on the virtual board.")
        ran = run(trained.policy, "virtual", seconds=SECONDS, log=Path(scratch, "log.csv"))
        actor, task = open_with_task(trained.policy)
        [stretch] = read_stretches(Path(scratch, "log.csv"), task.rig)
        write_whole(plot, _picture(task.rig, stretch))
        write_whole(policy, trained.policy.read_bytes())
    files = {name: (code / name).read_text(encoding="utf-8") for name in generated.files}
    files["bench-entry.c"] = fill("bench.c.j2", name="policy")
    cost = measure(files, CPU, stretch.readings[:TIMED_TICKS], actor.outputs)
    return Demonstrated(
        balanced_s=ran.seconds,
        fault=ran.fault,
        cycles=cost.cycles,
        flash_bytes=cost.flash_bytes,
        ram_bytes=cost.ram_bytes + cost.stack_bytes,
        max_error=generated.max_error,
        training_s=trained.seconds,
        policy=policy,
        code=code,
        plot=plot,
    )


def _picture(rig: Rig, stretch: Stretch) -> bytes:
    signals = rig.readings + rig.outputs
    columns = np.hstack([stretch.readings[:-1], stretch.commands]).T
    times = np.arange(len(stretch.commands)) * rig.period
    curves = {"virtual board": (times, dict(zip(names(signals), columns, strict=True)))}
    return signal_panels([signal for signal in signals if signal.name in PLOTTED], curves)
