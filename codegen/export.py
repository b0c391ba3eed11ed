"""An actor as C that has been compiled and compared with its source."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Unpack

import numpy as np

from rl2mcu.codegen.design import CodeDesign, Stimuli
from rl2mcu.codegen.emit.blob import Blob, lay_out, shape_of
from rl2mcu.codegen.emit.render import Body, Interface, check_name, render
from rl2mcu.codegen.fixed.lower import NARROW, WIDE, Arithmetic, describe
from rl2mcu.codegen.fixed.program import FixedProgram
from rl2mcu.codegen.fixed.source import fixed_body
from rl2mcu.codegen.fixed.table import ENCODINGS, far_bytes, has_table
from rl2mcu.codegen.floating.source import float_body
from rl2mcu.codegen.ir import ranges
from rl2mcu.codegen.ir.actor import Actor
from rl2mcu.codegen.ir.graph import Array
from rl2mcu.codegen.ir.intervals import UnboundedError
from rl2mcu.codegen.ir.prune import pruned
from rl2mcu.codegen.ir.ranges import Box, StillInputError
from rl2mcu.codegen.kernels.cpus import find_cpu
from rl2mcu.codegen.kernels.quantise import TooCoarseError
from rl2mcu.codegen.options import ExportOptions, FitOptions, checked, given
from rl2mcu.codegen.recipe import Merging, Recipe
from rl2mcu.codegen.remembered import Remembered
from rl2mcu.codegen.verify import checks as verify
from rl2mcu.codegen.verify.chaos import errors_until_chaos
from rl2mcu.codegen.verify.compiled import CompiledController
from rl2mcu.codegen.verify.search import Candidates, cheapest, reference_errors
from rl2mcu.codegen.verify.stimulus import Stimulus, draw_stimulus
from rl2mcu.errors import CheckError, InputError, unknown
from rl2mcu.rig import Floats, Rig, Signal

UNKNOWN_PERIOD = 0.01
"""Seconds between ticks, where an actor with no period is only being sized."""

# Of the tolerance. Each is tried if the arithmetic that the last one chose fails on other inputs.
_SHARES = (1.0, 0.7, 0.4, 0.0)
_REFLASH = "generate and flash it afresh, with --precise if its weights will change"
_OTHER_CODE = "the new policy needs other code than the old one: generate and flash it afresh"
_NO_RANGES = (
    "The inputs' ranges are unknown, so this is float C. For fixed point, which is many times "
    "faster without an FPU, give --input-range R or --calibrate FILE."
)


@dataclass(frozen=True)
class Export:
    actor: Actor
    design: CodeDesign
    program: FixedProgram | None
    """The integer reference; None for float C."""
    body: Body = field(repr=False)
    weights: Blob = field(repr=False)
    errors: Array
    """From the source, in each output: the largest found, with headroom for any that was not."""
    checked: str = "not compiled"
    """How the C was compared with the source."""
    notes: tuple[str, ...] = ()
    merging: Merging | None = None
    kernels_in_ram: bool = False
    """Whether an Arduino build runs them from there."""

    @property
    def files(self) -> dict[str, str]:
        return dict(self._rendered)

    @property
    def shape(self) -> int:
        """POLICY_SHAPE"""
        return shape_of(self.body.structure, self.body.fields, self.weights, self.design.signals)

    @property
    def blob(self) -> bytes:
        return self.weights.content

    @property
    def data_bytes(self) -> int:
        """The blob, and any table too large to be in it."""
        return len(self.blob) + (far_bytes(self.program.action) if self.program else 0)

    @property
    def hash(self) -> int:
        """POLICY_HASH"""
        return self.weights.hash

    @property
    def recipe_bytes(self) -> bytes:
        """For the board to carry. `export_again` takes it from there."""
        design, arithmetic = self.design, self.design.arithmetic
        box, has_own_ranges = design.box, design.box.reason and not self.actor.rig
        recipe = Recipe(
            version=1,
            options={**design.options, "cpu": self.cpu},
            tolerances=design.allowed.tolist(),
            bits=arithmetic.bits if self.program else None,
            pairs=arithmetic.pairs,
            raised=arithmetic.raised,
            ranges=tuple(zip(box.low, box.high, strict=True)) if has_own_ranges else (),
            merging=self.merging,
        )
        return recipe.to_bytes()

    @property
    def period(self) -> float | None:
        """Seconds between ticks, if the rig or the user gave them."""
        return self.actor.rig.period if self.actor.rig else self.design.options.get("period")

    @property
    def name(self) -> str:
        return self.design.name

    @property
    def cpu(self) -> str:
        return self.design.arithmetic.cpu

    @property
    def rig(self) -> Rig:
        """The actor's, or else one made of the signals of the C interface, which serves sizing."""
        signals, period = self.design.signals, self.period or UNKNOWN_PERIOD
        return self.actor.rig or Rig(
            name="actor", period=period, inputs=signals.inputs, outputs=signals.outputs
        )

    def require_rig(self) -> Rig:
        """`rig`, for firmware that drives motors by it, and so with nothing in it assumed."""
        design, origin = self.design, self.actor.origin
        if assumed := self.actor.policy and self.actor.policy.training.get("assumed"):
            raise InputError(
                f"firmware needs the real {' and '.join(assumed)}, and {origin} was shrunk "
                "without: shrink the original again with --task"
            )
        if self.actor.rig:
            return self.actor.rig
        missing = [] if self.period else ["--period SECONDS"]
        missing += [] if design.box.reason else ["--input-range R or --calibrate FILE"]
        if missing:
            raise InputError(
                f"firmware needs a period and each input's range, which {origin} does not "
                f"declare: give {', and '.join(missing)}, or else --task"
            )
        if not np.isfinite([self.actor.low, self.actor.high]).all():
            raise InputError(
                f"firmware needs each output's limits, and {origin} has none: declare them in a "
                "task, say what the outputs mean with `action` under [actor], and give --task"
            )
        return self.rig

    @property
    def input_ranges(self) -> dict[str, tuple[float, float]]:
        """What each input is clipped to. An actor with no features is not clipped in float C."""
        return _ranges(self.design.signals.inputs if self.program or self.actor.features else ())

    @property
    def output_ranges(self) -> dict[str, tuple[float, float]]:
        """What each output keeps within, while the inputs keep within theirs."""
        return _ranges(self.design.signals.bounds)

    @property
    def max_error(self) -> float:
        return float(self.errors.max())

    @property
    def arithmetic(self) -> str:
        """In words."""
        return describe(self.actor, self.design.arithmetic) if self.program else "float"

    def controller(self) -> CompiledController:
        return CompiledController(self.files, self.name, self.design.signals)

    def with_actor(self, actor: Actor, slack: float = 1) -> "Export":
        """New weights for this same code. They must keep within `slack` times its tolerance."""
        design = self.design
        if [type(op) for op in actor.graph.ops] != [type(op) for op in self.actor.graph.ops]:
            raise CheckError(_OTHER_CODE)
        actor = _pruned(actor, design.box, design.options) if self.program else actor
        stimulus = draw_stimulus(actor, design.box, seed=0, share=0.125)
        # Filters are part of the shape, so they have had their long stimulus.
        stimuli = Stimuli(stimulus, stimulus, design.box, design.box, brief=not actor.graph.state)
        renewed = _in_same_code(design, stimuli, bool(self.program), self.shape, slack)
        if not renewed or actor.rig != self.actor.rig:
            raise CheckError(_OTHER_CODE)
        errors = renewed.errors if self.program else _errors_in_c(renewed, [stimulus])[0]
        allowed = slack * design.allowed
        verify.require_within(errors, allowed, design.signals, self.arithmetic, _REFLASH)
        return replace(renewed, errors=errors)

    @cached_property
    def _rendered(self) -> dict[str, str]:
        actor, design, program = self.actor, self.design, self.program
        about = [f"From {actor.origin}, for {self.cpu}: {self.arithmetic}.", *actor.notes]
        if self.input_ranges:
            about.append(f"Inputs are clipped to ranges that come from {design.box.reason}.")
        table = program.table_size if program else None
        ranges = self.input_ranges | self.output_ranges
        named = actor.rig is not None
        interface = Interface(
            self.name, design.signals, named, self.period, ranges, tuple(about), table
        )
        return render(interface, self.body, self.weights, self.shape, self.kernels_in_ram)


def export(
    actor: Actor,
    *,
    name: str = "policy",
    calibration: Floats | None = None,
    verified: bool = True,
    **options: Unpack[ExportOptions],
) -> Export:
    """Fixed point where ranges are known, in the cheapest arithmetic that meets the tolerance.

    Without `verified` nothing is compiled or refused for its error, which serves for sizing only.
    """
    asked = given(FitOptions, checked(ExportOptions, options))
    floating, tolerance = asked.get("floating"), asked.get("tolerance")
    check_name(name)
    _check_options(asked, actor)
    try:
        known = ranges.input_box(actor, asked.get("input_range"), calibration)
    except StillInputError:
        if not floating:
            raise
        known = None
    notes = list(actor.notes)
    if not known and not floating:
        notes.append(_NO_RANGES)
    if actor.rig and "input_range" in asked:
        notes.append("The rig declares its inputs' ranges, so --input-range was not used.")
    actor = _pruned(actor, known, asked)
    stimuli = Stimuli.draw(actor, known, calibration)
    bits = (WIDE if asked.get("precise") else NARROW,) * len(actor.graph.ops)
    design = stimuli.design(name, asked, stimuli.tolerances(tolerance), _arithmetic(asked, bits))
    stimuli = stimuli if verified else replace(stimuli, brief=True)

    draft = None
    if known and not floating:
        try:
            draft = _in_fixed_point(design, stimuli)
        except UnboundedError as reason:
            notes.append(f"This is float C, since {reason}. Fixed point would clip it.")
    draft = draft or _assemble(stimuli.choosing, design, None)
    if verified:
        other_remedies = ", narrow the input ranges, or use --float" if draft.program else ""
        draft = _checked(draft, stimuli, f"raise --tolerance{other_remedies}")
    return replace(draft, notes=tuple(notes))


def export_again(
    actor: Actor,
    recipe: Recipe,
    shape: int,
    *,
    calibration: Floats | None = None,
    verified: bool = True,
) -> Export | None:
    """Weights for the code of this recipe and shape, or None if the actor needs other code."""
    known = ranges.input_box(actor, None, None) if actor.rig else None
    if not known and len(recipe.ranges) == actor.inputs:
        low, high = np.array(recipe.ranges).T
        known = Box(low, high, "the board's recipe")
    fixed, bits, asked = (
        recipe.bits is not None,
        recipe.bits or (),
        given(FitOptions, recipe.options),
    )
    actor = _pruned(actor, known, asked) if fixed else actor
    if fixed and not (known and len(bits) == len(actor.graph.ops)):
        return None
    if len(recipe.tolerances) not in (0, actor.outputs):
        return None
    stimuli = Stimuli.draw(actor, known, calibration)
    allowed = np.array(recipe.tolerances or stimuli.tolerances(asked.get("tolerance")))
    arithmetic = replace(_arithmetic(asked, bits), pairs=recipe.pairs, raised=recipe.raised)
    design = stimuli.design("policy", asked, allowed, arithmetic)
    draft = _in_same_code(design, stimuli, fixed, shape, 1 if verified else None)
    return _checked(draft, stimuli, _REFLASH) if draft and verified else draft


def _check_options(asked: FitOptions, actor: Actor) -> None:
    encoding, period = asked.get("encoding"), asked.get("period")
    if encoding and encoding not in ENCODINGS:
        raise InputError(unknown("encoding", encoding, ENCODINGS))
    if encoding and (asked.get("floating") or not has_table(actor)):
        raise InputError("--encoding is for a Q-table in fixed point: leave it out")
    if period is not None and not 1e-6 <= period <= 2000:
        raise InputError(f"--period is {period:g}: give the seconds between ticks, such as 0.02")
    if actor.rig and period not in (None, actor.rig.period):
        raise InputError(f"the rig's period is {actor.rig.period:g} s: leave --period out")


def without_idle_units(actor: Actor, asked: FitOptions, calibration: Floats | None) -> Actor:
    """As `export` would prune it, for those who only weigh it."""
    with suppress(InputError):
        return _pruned(actor, ranges.input_box(actor, asked.get("input_range"), calibration), asked)
    return actor


def _pruned(actor: Actor, known: Box | None, asked: FitOptions) -> Actor:
    """Not where other weights are to come, nor in float C, which does not clip its inputs."""
    if known and not (actor.policy or asked.get("precise") or asked.get("floating")):
        ends = actor.features or known
        with suppress(UnboundedError):
            return replace(
                actor, graph=pruned(actor.graph, *np.array([ends.low, ends.high], float))
            )
    return actor


def _arithmetic(asked: FitOptions, bits: tuple[int, ...]) -> Arithmetic:
    cpu = find_cpu(asked.get("cpu") or "portable")
    return Arithmetic(cpu.name, bits, asked.get("encoding") or ENCODINGS[-1])


def _in_fixed_point(design: CodeDesign, stimuli: Stimuli) -> Export:
    candidates, remembered = stimuli.candidates(design), Remembered(design, stimuli)

    def drafted(arithmetic: Arithmetic) -> Export:
        chosen = replace(design, arithmetic=arithmetic)
        return _assemble(stimuli.choosing, chosen, candidates.program(arithmetic))

    if found := remembered.read():
        arithmetic, hashed, errors = found
        if (draft := drafted(arithmetic)).hash == hashed:
            return replace(draft, errors=errors)
    arithmetic = design.arithmetic
    for share in _SHARES:
        draft = drafted(arithmetic := cheapest(candidates, arithmetic, share))
        if ((errors := _errors_found(draft, candidates, stimuli, 1)) <= design.allowed).all():
            break
    remembered.write(arithmetic, draft.hash, errors)
    return replace(draft, errors=errors)


def _in_same_code(
    design: CodeDesign, stimuli: Stimuli, fixed: bool, shape: int, slack: float | None
) -> Export | None:
    """In the design's own arithmetic, with no search. None if that gives code of another shape.

    Errors are measured against `slack` times the tolerance, if that is given.
    """
    candidates = stimuli.candidates(design)
    try:
        program = candidates.program(design.arithmetic) if fixed else None
    except (TooCoarseError, UnboundedError) as error:
        raise CheckError(_OTHER_CODE) from error
    if (draft := _assemble(stimuli.choosing, design, program)).shape != shape:
        return None
    if fixed and slack:
        return replace(draft, errors=_errors_found(draft, candidates, stimuli, slack))
    return draft


def _errors_found(draft: Export, candidates: Candidates, stimuli: Stimuli, slack: float) -> Array:
    arithmetic, signals = draft.design.arithmetic, draft.design.signals
    errors = [candidates.errors(arithmetic), candidates.worst(arithmetic, slack).errors]
    if stimuli.unseen is not stimuli.choosing:
        errors.append(reference_errors(candidates.program(arithmetic), signals, stimuli.unseen))
    if stimuli.long:
        errors += _errors_in_c(draft, stimuli.long)
    return np.asarray(np.max(errors, axis=0))


def _errors_in_c(draft: Export, stimuli: Iterable[Stimulus]) -> list[Array]:
    twin = draft.controller()
    return [each.errors(verify.outputs_of(twin, each)) for each in stimuli]


def _checked(draft: Export, stimuli: Stimuli, remedy: str) -> Export:
    """Compiled and compared with the source. `remedy` is for an error past the tolerance."""
    design, program, unseen = draft.design, draft.program, stimuli.unseen
    verify.require_addressable(draft.blob, draft.cpu)
    twin = draft.controller()
    found = [draft.errors, verify.on_host(twin, draft.blob, program, unseen)]
    if not program:  # fixed point has had these stimuli already
        found += _errors_in_c(draft, stimuli.long or filter(None, [stimuli.recorded]))
    errors = np.nanmax(found, axis=0)
    said = f"compiled, and compared with the source on {unseen.inputs[..., 0].size:,} unseen inputs"
    if stimuli.recorded:
        said += ", on the calibration data"
    if stimuli.long:
        ticks = max(len(each.inputs) for each in (unseen, *stimuli.long))
        said += f", over runs of up to {ticks:,} ticks"
    if not program and draft.actor.graph.state and (errors > design.allowed).any():
        runs = (errors_until_chaos(twin, each, design.allowed) for each in (unseen, *stimuli.long))
        errors = np.max(list(runs), axis=0)
        said += ", but not where its memory magnifies rounding"
    if program:
        said += ", with a search for the worst"
    slack = None if program else design.allowed
    said = verify.on_target(twin, draft.cpu, unseen, slack, said)
    verify.require_within(errors, design.allowed, design.signals, draft.arithmetic, remedy)
    return replace(draft, errors=errors, checked=said)


def _ranges(signals: Sequence[Signal]) -> dict[str, tuple[float, float]]:
    return {signal.name: (signal.low, signal.high) for signal in signals}


def _assemble(stimulus: Stimulus, design: CodeDesign, program: FixedProgram | None) -> Export:
    name, cpu = design.name, design.arithmetic.cpu
    body = fixed_body(program, name, cpu) if program else float_body(stimulus.actor, name)
    known = verify.known_vectors(stimulus, design.signals, program, design.allowed)
    weights = lay_out({**body.fields, "known": known})
    unmeasured = np.full_like(design.allowed, np.nan)
    return Export(stimulus.actor, design, program, body, weights, unmeasured)
