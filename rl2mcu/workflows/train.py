"""Train a policy for a task, into a run folder."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from zlib import crc32

from rl2mcu.errors import InputError, unknown
from rl2mcu.policy_file import load_policy, save_policy, to_onnx
from rl2mcu.terminal import say
from rl2mcu.trainer.run import Learner, Run
from rl2mcu.trainer.task import load_task

# Each is called with (task, seed, steps, start), and imported only when chosen.
LEARNERS = {
    "ppo": ("rl2mcu.trainer.ppo.learner", "PpoLearner"),
}


@dataclass(frozen=True)
class Trained:
    policy: Path
    metrics: Path
    report: Path | None
    steps: int
    seconds: float
    """Spent learning, without imports and compilation."""
    rig_seconds: float
    """Spent on a rig; 0 in simulation."""
    reward: float
    """The mean for a step at the end, with exploration noise."""


def train(
    task: str | Path,
    output: str | Path,
    *,
    algo: str | None = None,
    seed: int | None = None,
    steps: int | None = None,
    start: str | Path | None = None,
    resume: bool = False,
    report: bool = True,
) -> Trained:
    """Options left out are the resumed run's, else PPO, seed 0 and the task's own step count."""
    loaded = load_task(task)
    run = Run(Path(output), resume)
    algo = algo or run.recipe.get("algorithm", "ppo")
    seed = run.recipe.get("seed", 0) if seed is None else seed
    steps = run.recipe.get("step count") if steps is None else steps
    if algo not in LEARNERS:
        raise InputError(unknown("algorithm", algo, LEARNERS))
    if seed < 0 or (steps is not None and steps < 1):
        raise InputError("the seed must be at least 0, and the steps at least 1")
    if start is None and run.recipe.get("starting policy"):
        start = run.start_path
    first = load_policy(Path(start)) if start else None
    run.follow(
        {
            "task": loaded.data,
            "algorithm": algo,
            "seed": seed,
            "step count": steps,
            "starting policy": first and crc32(to_onnx(first).graph.SerializeToString()),
        }
    )

    def make_learner() -> Learner:
        module, name = LEARNERS[algo]
        learner: Learner = getattr(import_module(module), name)(loaded, seed, steps, first)
        if first:
            save_policy(first, run.start_path)
        return learner

    try:
        learner = run.train(f"Training {loaded.name}", make_learner)
    except KeyboardInterrupt:
        if run.policy_path.exists():
            say(f"Stopped. {run.policy_path} is the policy so far; add --resume to go on.")
        raise
    if report:
        from rl2mcu.trainer.report.training import write_training_report

        write_training_report(run.report_path, loaded, learner.policy(), run.metrics)
    return Trained(
        policy=run.policy_path,
        metrics=run.metrics_path,
        report=run.report_path if report else None,
        steps=learner.steps,
        seconds=run.seconds,
        rig_seconds=0.0,
        reward=run.metrics[-1]["reward"],
    )
