"""The cheapest arithmetic that meets the tolerance."""

from dataclasses import replace
from functools import cache

import numpy as np

from rl2mcu.codegen.actor import Actor
from rl2mcu.codegen.fixed.arithmetic import (
    BITS,
    MEDIUM,
    WIDE,
    Arithmetic,
    count_relus,
    widening_costs,
)
from rl2mcu.codegen.fixed.lower import Chains, lower
from rl2mcu.codegen.fixed.program import Program
from rl2mcu.codegen.graph import Array, Dense
from rl2mcu.codegen.kernels.quantise import TooCoarseError
from rl2mcu.codegen.ranges import Ports
from rl2mcu.codegen.trial import Trial, to_fixed, to_real

_CHEAP = 0.1


def cheapest(
    trial: Trial, ports: Ports, start: Arithmetic, allowed: Array, wished: float = np.inf
) -> tuple[Arithmetic, Program]:
    """`start`, or else with split ReLUs. Else all is widened, then narrowed from the dearest down.

    If nothing meets the tolerance, this gives the most precise. An error that is allowed but above
    `wished` is still halved, where that costs little.
    """

    chains: Chains = {}

    @cache
    def attempt(arithmetic: Arithmetic) -> tuple[Array, Program | None]:
        try:
            program = lower(trial.actor, ports, trial.seen, arithmetic, chains)
        except TooCoarseError:
            return np.full_like(allowed, np.inf), None
        return reference_errors(program, ports, trial), program

    def will_do(arithmetic: Arithmetic) -> bool:
        return bool((attempt(arithmetic)[0] <= allowed).all())

    costs, relus = widening_costs(trial.actor), count_relus(trial.actor)
    best = replace(start, splits=relus)
    if not will_do(start) and not will_do(best):
        medium, wide = (best.at_least(bits, *costs) for bits in (MEDIUM, WIDE))
        best = medium if will_do(medium) else wide
        for place in sorted(costs, key=lambda place: -costs[place]) if will_do(best) else ():
            fewer = (bits for bits in BITS if start.bits[place] <= bits < best.bits[place])
            best = next(filter(will_do, (best.changed(place, bits) for bits in fewer)), best)
    fewer_splits = (replace(best, splits=splits) for splits in range(start.splits, relus))
    best = next(filter(will_do, fewer_splits), best)
    split = replace(best, splits=max(best.splits, 1))
    if attempt(best)[0].max() > wished and _split_is_cheap(trial.actor) and will_do(split):
        best = split
    program = attempt(best)[1]
    assert program, "only narrow layers can be too coarse"
    return best, program


def _split_is_cheap(actor: Actor) -> bool:
    """It doubles the work of the last layer."""
    sizes = [op.weight.size for op in actor.graph.ops if isinstance(op, Dense)]
    return count_relus(actor) > 0 and sum(sizes[-1:]) < _CHEAP * sum(sizes)


def reference_errors(program: Program, ports: Ports, trial: Trial) -> Array:
    outputs = program.run(to_fixed(trial.inputs, ports.inputs), trial.applied)
    return trial.errors(to_real(outputs, ports.outputs))
