"""An actor as C that has been compiled and compared with its source."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from rl2mcu.codegen import float_c, ranges, verify
from rl2mcu.codegen.actor import Actor
from rl2mcu.codegen.blob import Blob, lay_out
from rl2mcu.codegen.compiled import CompiledController
from rl2mcu.codegen.fixed.lower import Arithmetic, describe, lower, widening_costs
from rl2mcu.codegen.fixed.program import Program
from rl2mcu.codegen.fixed.search import cheapest, reference_errors
from rl2mcu.codegen.fixed.source import fixed_body
from rl2mcu.codegen.fixed.table import ENCODINGS, has_table
from rl2mcu.codegen.graph import Array
from rl2mcu.codegen.kernels.cpus import find_cpu
from rl2mcu.codegen.kernels.quantise import TooCoarseError
from rl2mcu.codegen.ranges import Box, Ports
from rl2mcu.codegen.render import Body, Interface, check_name, render
from rl2mcu.codegen.trial import Trial, draw_trial, typical_outputs
from rl2mcu.errors import CheckError, InputError, unknown
from rl2mcu.rig import Floats, Rig

UNKNOWN_PERIOD = 0.01
"""Seconds between ticks, for an actor that comes without a rig."""

# The arithmetic is chosen on one trial and checked on another, so it must pass with some to spare.
_MARGINS = (0.85, 0.4, 0.0)
_FLOAT_TRIAL_RANGE = 4.0
_NO_RANGES = (
    "The inputs' ranges are unknown, so this is float C. For fixed point, which is many times "
    "faster without an FPU, give --input-range R or --calibrate FILE."
)


@dataclass(frozen=True)
class Design:
    """All that was settled before any C was written."""

    name: str
    box: Box
    ports: Ports
    allowed: Array
    """The tolerance of each output."""
    arithmetic: Arithmetic
    floating: bool


@dataclass(frozen=True)
class Export:
    actor: Actor
    design: Design
    program: Program | None
    """The integer reference; None for float C."""
    body: Body = field(repr=False)
    weights: Blob = field(repr=False)
    errors: Array
    """The largest difference from the source, in each output."""
    checked: str = "not compiled"
    """How the C was compared with the source."""
    notes: tuple[str, ...] = ()

    @property
    def files(self) -> dict[str, str]:
        return dict(self._rendered[0])

    @property
    def shape(self) -> int:
        """POLICY_SHAPE"""
        return self._rendered[1]

    @property
    def blob(self) -> bytes:
        return self.weights.content

    @property
    def hash(self) -> int:
        """POLICY_HASH"""
        return self.weights.hash

    @property
    def name(self) -> str:
        return self.design.name

    @property
    def cpu(self) -> str:
        return self.design.arithmetic.cpu

    @property
    def rig(self) -> Rig:
        """The actor's, or else one made of the signals of the C interface."""
        ports = self.design.ports
        return self.actor.rig or Rig(
            name="actor", period=UNKNOWN_PERIOD, inputs=ports.inputs, outputs=ports.outputs
        )

    @property
    def max_error(self) -> float:
        return float(self.errors.max())

    @property
    def arithmetic(self) -> str:
        """In words."""
        return "float" if self.design.floating else describe(self.actor, self.design.arithmetic)

    def controller(self) -> CompiledController:
        return CompiledController(self.files, self.name, self.design.ports)

    def with_actor(self, actor: Actor) -> "Export":
        """New weights for this same code, checked by the reference and with nothing compiled.

        The arithmetic stays, so the error may pass the tolerance: see `max_error`, and export
        with `precise` if weights are to change much.
        """
        trial = draw_trial(actor, self.design.box, seed=0, share=0.125)
        reflash = "the new policy needs other code than the old one: generate and flash it afresh"
        if [type(op) for op in actor.graph.ops] != [type(op) for op in self.actor.graph.ops]:
            raise CheckError(reflash)
        program, errors = None, np.zeros(actor.outputs)
        if not self.design.floating:
            try:
                program = lower(actor, self.design.ports, trial.seen, self.design.arithmetic)
            except TooCoarseError as error:
                raise CheckError(reflash) from error
            errors = reference_errors(program, self.design.ports, trial)
        renewed = replace(_assemble(trial, self.design, program), errors=errors)
        if renewed.shape != self.shape or actor.rig != self.actor.rig:
            raise CheckError(reflash)
        return renewed

    @cached_property
    def _rendered(self) -> tuple[dict[str, str], int]:
        actor, design, program = self.actor, self.design, self.program
        about = [f"From {actor.origin}, for {self.cpu}: {self.arithmetic}.", *actor.notes]
        if program and not actor.rig:
            about.append(f"Inputs are clipped to ranges that come from {design.box.reason}.")
        table = program.table_size if program else None
        interface = Interface(self.name, design.ports, actor.rig, tuple(about), table)
        return render(interface, self.body, self.weights)


def export(
    actor: Actor,
    *,
    cpu: str = "portable",
    name: str = "policy",
    floating: bool = False,
    input_range: float | None = None,
    calibration: Floats | None = None,
    tolerance: float | None = None,
    precise: bool = False,
    encoding: str | None = None,
) -> Export:
    """Fixed point where ranges are known, in the cheapest arithmetic that meets the tolerance.

    `precise` takes the widest arithmetic at once. `encoding` is how a Q-table is stored.
    """
    check_name(name)
    wide = frozenset(widening_costs(actor) if precise else ())
    arithmetic = Arithmetic(find_cpu(cpu).name, wide, _encoding(encoding, actor, floating))
    known, notes = ranges.input_box(actor, input_range, calibration), list(actor.notes)
    if not known and not floating:
        notes.append(_NO_RANGES)
    if actor.rig and (input_range is not None or calibration is not None):
        notes.append("The rig declares its inputs' ranges, so those were used.")
    box = known or Box.around_zero(_FLOAT_TRIAL_RANGE, actor.inputs)
    allowed = ranges.tolerances(actor, typical_outputs(actor, box, calibration), tolerance)
    choosing, unseen = draw_trial(actor, box, seed=0), draw_trial(actor, box, seed=1)
    ports = ranges.ports(actor, known, choosing.expected)
    design = Design(name, box, ports, allowed, arithmetic, floating or not known)

    program = None
    if not design.floating:
        for margin in _MARGINS:
            arithmetic, program = cheapest(choosing, ports, arithmetic, allowed * margin)
            if (reference_errors(program, ports, unseen) <= allowed).all():
                break
        design = replace(design, arithmetic=arithmetic)
    draft = _assemble(choosing, design, program)
    controller = draft.controller()
    errors = verify.on_host(controller, draft.blob, program, ports, unseen)
    verify.require_within(errors, allowed, ports, floating=design.floating)
    checked = verify.on_target(
        draft.files, name, cpu, controller, unseen, None if program else allowed
    )
    return replace(draft, errors=errors, checked=checked, notes=tuple(notes))


def _encoding(asked: str | None, actor: Actor, floating: bool) -> str:
    if asked and asked not in ENCODINGS:
        raise InputError(unknown("encoding", asked, ENCODINGS))
    if asked and (floating or not has_table(actor)):
        raise InputError("--encoding is for a Q-table in fixed point: leave it out")
    return asked or "action"


def _assemble(trial: Trial, design: Design, program: Program | None) -> Export:
    body = fixed_body(program, design.name) if program else _float_body(trial.actor, design.name)
    known = verify.known_vectors(trial, design.ports, program, design.allowed)
    weights = lay_out({**body.fields, "known": known})
    return Export(trial.actor, design, program, body, weights, np.full_like(design.allowed, np.nan))


def _float_body(actor: Actor, name: str) -> Body:
    code = float_c.lower(actor, name)
    state = tuple(f"float {member}[{count}]" for member, count in code.state.items())
    return Body(code.code, (), code.arrays, state, floating=True)
