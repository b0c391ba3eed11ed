"""What a table's values may reach, which sets their scale where they are kept as integers."""

import numpy as np

from rl2mcu.rig import bounds
from rl2mcu.trainer.environment.recorded import earned
from rl2mcu.trainer.q.settings import QSettings
from rl2mcu.trainer.task import Task

LARGEST_COUNT = {"int16": 2**15 - 1, "int8": 2**7 - 1}
_SAMPLES = 4096


def largest_value(task: Task, settings: QSettings) -> float:
    """Unless it is set: a failure, or the largest reward forever, over the signals' ranges."""
    if settings.largest_value:
        return settings.largest_value
    random = np.random.default_rng(0)
    # Rewards tend to peak at zero, so half of the samples crowd around it.
    nearness = np.minimum(1, 10 ** random.uniform(-3, 3, (_SAMPLES, 1)))
    readings, commands = (
        (nearness * random.uniform(*bounds(s), (_SAMPLES, len(s)))).clip(*bounds(s))
        for s in (task.rig.readings, task.rig.outputs)
    )
    failures = {name: reward.failure for name, reward in task.declared.rewards.items()}
    harmless = task.changed({"rewards": {name: {"failure": 0.0} for name in failures}})
    rewards = abs(earned(harmless, readings, commands[1:]).sum(axis=1))
    forever = float(rewards[np.isfinite(rewards)].max()) / (1 - settings.discount)
    return float(
        f"{1.01 * max(forever + sum(failures.values()), abs(settings.initial_value)) or 1:.3g}"
    )
