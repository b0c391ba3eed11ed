"""From a goal to a policy, in stages. It keeps the one that does best on runs that none saw."""

from collections.abc import Generator, Iterator
from dataclasses import replace

import numpy as np
import onnx
from threadpoolctl import ThreadpoolController

from rl2mcu.errors import InputError
from rl2mcu.policy import Policy
from rl2mcu.policy_file import from_onnx, to_onnx
from rl2mcu.rig import Declared
from rl2mcu.trainer.goals.derived import learnable, reaching_task
from rl2mcu.trainer.goals.designs import Design, Handover, Refinement, Residual, Textbook
from rl2mcu.trainer.goals.model import Model, model_of
from rl2mcu.trainer.goals.tuning import Tuned, Tuning, is_far, textbook
from rl2mcu.trainer.ppo.learner import PpoLearner
from rl2mcu.trainer.task import Task
from rl2mcu.trainer.training.actors import network_to_train
from rl2mcu.trainer.training.run import Snapshot

RESIDUAL_BATCHES, HANDOVER_BATCHES = 600, 800
REACHING_TRIES = 2
RELIABLE = 0.98
"""The share of runs that meet the goal, below which PPO looks for another way to it."""

Report = tuple[float, float]
"""A stage's progress, and the cost so far."""


class SearchLearner:
    def __init__(
        self, task: Task, seed: int = 0, steps: int | None = None, start: Policy | None = None
    ) -> None:
        """`steps` ends each search once it has simulated that many ticks."""
        if start:
            network_to_train(start, learnable(task, start.features))
        self._model, self._seed, self._most, self._start = _model(task), seed, steps, start
        self.steps, self.progress = 0, 0.0
        self._done: Snapshot = {}
        """What each finished stage found. A resumed run does the unfinished one again."""
        self._best: Tuned | None = None
        self._stages, self._threads = self._all_stages(), ThreadpoolController()

    def advance(self) -> dict[str, float]:
        with self._threads.limit(limits=1):
            progress, cost = next(self._stages)
        self.progress = max(self.progress, progress)
        return {"reward": -cost, "cost": cost}

    def policy(self) -> Policy:
        best = self._best or textbook(self._model)
        training = {"algorithm": "search", "design": best.design.title, "seed": self._seed}
        return replace(best.policy, training=training | {"steps": self.steps})

    def state(self) -> Snapshot:
        return dict(self._done)

    def restore(self, state: Snapshot) -> None:
        self._done = dict(state)
        self.steps = max((int(x) for key, x in state.items() if key.endswith(".steps")), default=0)

    def _all_stages(self) -> Iterator[Report]:
        model = self._model
        if self._start:
            yield from _within(0, 0.99, self._tuned("refined", Refinement(model, self._start)))
        else:
            self._best = classical = textbook(model)
            if not self._done:
                yield 0.1, classical.cost
            # A classical design that happens to swing up does so slowly.
            tries = REACHING_TRIES * (is_far(model) or model.swings_up)
            if not is_far(model) or classical.met > 0.3:
                residual = self._tuned("residual", Residual(model, classical.weights))
                yield from _within(0.1, 0.3 if tries else 0.99, residual)
            for attempt in range(tries):
                if not attempt or self._best.met < RELIABLE:
                    yield from _within(self.progress, 0.7 + 0.29 * attempt, self._reached(attempt))
        assert self._best
        yield 1.0, self._best.cost

    def _reached(self, attempt: int) -> Iterator[Report]:
        model, key = self._model, f"reaching{attempt}"
        if key not in self._done:
            seed, before = self._seed * REACHING_TRIES + attempt, self.steps
            learner = PpoLearner(reaching_task(model), seed, self._most)
            while learner.progress < 1:
                learner.advance()
                self.steps = before + learner.steps
                yield 0.3 * learner.progress, textbook(model).cost
            self._keep(key, np.frombuffer(to_onnx(learner.policy()).SerializeToString(), np.uint8))
        reaching = from_onnx(onnx.load_from_string(self._done[key].tobytes()))
        design = Handover(model, textbook(model, near=True).weights, reaching)
        yield from _within(0.3, 1, self._tuned(f"handover{attempt}", design, HANDOVER_BATCHES))

    def _tuned(
        self, key: str, design: Design, batches: float = RESIDUAL_BATCHES
    ) -> Generator[Report, None, None]:
        tuning, before = Tuning(design, self._seed), self.steps
        if key not in self._done:
            for report in tuning.search(batches, most_ticks=self._most):
                self.steps = before + tuning.population.simulated
                yield report
            self._keep(key, tuning.point)
        tuning.point = self._done[key]
        result = tuning.result()
        self._best = min(self._best or result, result, key=lambda tuned: tuned.cost)

    def _keep(self, key: str, found: np.typing.NDArray[np.generic]) -> None:
        self._done |= {key: found, f"{key}.steps": np.array(self.steps)}


def blank_policy(task: Task) -> Policy:
    """Of the usual shape. It takes a second or two, as the classical design is tuned for it."""
    model = _model(task)
    if is_far(model) or model.swings_up:
        reaching = PpoLearner(reaching_task(model), steps=1).policy()
        design: Textbook = Handover(model, textbook(model, near=True).weights, reaching)
    else:
        design = Residual(model, textbook(model).weights)
    point = np.random.default_rng(0).normal(0, 0.1, (1, design.size))
    return design.policy({name: x[0] for name, x in design.weights(point).items()})


def _model(task: Task) -> Model:
    if not task.goal.aims:
        raise InputError(f"the search needs a [goal], and {task.origin} has none: use --algo ppo")
    task.settings("search", Declared)  # it has none, and so must not ignore any
    return model_of(task)


def _within(first: float, last: float, stage: Iterator[Report]) -> Iterator[Report]:
    for progress, cost in stage:
        yield first + (last - first) * progress, cost
