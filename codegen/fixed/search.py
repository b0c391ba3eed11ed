"""The cheapest arithmetic that meets the tolerance."""

import math
from dataclasses import replace

import numpy as np

from rl2mcu.codegen.fixed.lower import Arithmetic, lower, widening_costs
from rl2mcu.codegen.fixed.program import Program
from rl2mcu.codegen.graph import Array
from rl2mcu.codegen.kernels.quantise import TooCoarseError
from rl2mcu.codegen.ranges import Ports
from rl2mcu.codegen.trial import Trial, to_fixed, to_real


def cheapest(
    trial: Trial, ports: Ports, start: Arithmetic, allowed: Array
) -> tuple[Arithmetic, Program]:
    """`start` if it will do. Else widen everything, and narrow again from the dearest down.

    If nothing meets the tolerance, this gives the most precise.
    """

    def attempt(arithmetic: Arithmetic) -> tuple[float, Program | None]:
        try:
            program = lower(trial.actor, ports, trial.seen, arithmetic)
        except TooCoarseError:
            return math.inf, None
        return float(np.max(reference_errors(program, ports, trial) / allowed)), program

    excess, program = attempt(start)
    if program and excess <= 1:
        return start, program
    costs = widening_costs(trial.actor)
    best = replace(start, wide=frozenset(costs))
    excess, program = attempt(best)
    assert program, "only narrow layers can be too coarse"
    for place in sorted(costs.keys() - start.wide, key=lambda place: -costs[place]):
        narrower = replace(best, wide=best.wide - {place})
        if excess <= 1 and narrower != start:
            narrower_excess, narrower_program = attempt(narrower)
            if narrower_program and narrower_excess <= 1:
                best, program = narrower, narrower_program
    return best, program


def reference_errors(program: Program, ports: Ports, trial: Trial) -> Array:
    outputs = program.run(to_fixed(trial.inputs, ports.inputs), trial.applied)
    return trial.errors(to_real(outputs, ports.outputs))
