"""The smallest policy that does as well as an actor, confirmed in C on runs that no search saw."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count, islice
from pathlib import Path
from typing import Unpack

from rl2mcu.arguments.original import Original
from rl2mcu.arguments.policy import AnyPolicy, on_task, open_policy, policy_path
from rl2mcu.codegen.export import Export
from rl2mcu.codegen.options import CommandOptions, given
from rl2mcu.edits import write_results
from rl2mcu.errors import CheckError, InputError
from rl2mcu.policy import Network, Policy
from rl2mcu.policy_file import to_onnx
from rl2mcu.rig import names
from rl2mcu.terminal import progress_bar
from rl2mcu.trainer.report import Section, check_report_path, write_report
from rl2mcu.trainer.shrinking.exams import Marks
from rl2mcu.trainer.shrinking.search import Attempt, Search, merit

CONFIRMATIONS = 4
_OF_THE_C = ("board", "cpu", "floating", "max_bytes", "precise", "tolerance")


@dataclass(frozen=True)
class Shrunk:
    policy: Path
    passed: bool
    """Whether it does as well as the original."""
    verdict: str
    losses: list[str]
    weights: int
    original_weights: int
    hidden: tuple[int, ...]
    weight_bytes: int
    score: float
    original_score: float
    closed_loop: bool
    """If not, only its actions for recorded observations were compared."""
    checked: str
    table: list[list[str]]
    """The original's figures beside its own, as text."""
    notes: tuple[str, ...]
    report: Path


def shrink(
    policy: AnyPolicy, file: str | Path, *, seed: int = 0, **options: Unpack[CommandOptions]
) -> Shrunk:
    """The report goes beside `file`. A policy that does worse is written only if `board` or
    `max_bytes` leaves no room for a better one, and then it has not `passed`."""
    file = Path(file)
    page = file.with_name(f"{file.stem}-shrinking.html")
    if file.suffix.lower() != ".onnx" or file.is_dir():
        raise InputError(f"-o names the new policy's file, such as small.onnx, and not {file}")
    if isinstance(policy, str | Path) and policy_path(policy).resolve() == file.resolve():
        raise InputError(f"{file} is the original, which must be kept: give -o another name")
    if options.get("learn") or options.get("encoding"):
        raise InputError("shrink makes a network: leave out --learn and --encoding")
    if seed < 0:
        raise InputError(f"--seed is {seed}: give 0 or more")
    check_report_path(page)
    original = Original(open_policy(policy, **options), seed)
    if (rig := original.request.actor.rig) and options.get("period") not in (None, rig.period):
        raise InputError(f"the rig's period is {rig.period:g} s: leave --period out")
    with progress_bar("Shrinking", 1) as show:
        chooser = _Chooser(original, show)
        exported, marks = chooser.choose()
        show(1)
    shrunk = _described(original, exported, marks, file, page)
    assert exported.actor.policy
    write_results(file.parent, {file.name: to_onnx(exported.actor.policy).SerializeToString()})
    sections = [
        Section("Verdict", " ".join([shrunk.verdict, *shrunk.notes])),
        Section("Check", shrunk.checked, shrunk.table),
        Section(
            "Sizes tried", "The best of each, on the search's own runs.", _tried(chooser.searches)
        ),
    ]
    write_report(page, f"Shrinking {original.request.actor.origin}", sections)
    return shrunk


class _Chooser:
    def __init__(self, original: Original, show: Callable[..., None]) -> None:
        self._original, self._show, self._papers = original, show, count(1)
        self._limited = {"board", "max_bytes"} & original.request.options.keys()
        self._refusal = "no network is smaller than the original"
        """Why the last policy that did not fit was refused."""
        self.searches: list[Search] = []

    def choose(self) -> tuple[Export, Marks]:
        original, exam = self._original, self._original.exam
        teacher, most = original.teacher, original.most_weights
        for form in original.forms():
            search = Search(exam, teacher, form, most, original.seed, self._show)
            smallest = search.shapes[:1] if self._limited and not self.searches else []
            if not all(self._student(search.draft(hidden)) for hidden in smallest):
                raise CheckError(
                    f"not even the smallest network fits, so allow more room ({self._refusal})"
                )
            self.searches.append(search)
            for attempt in islice(search.passing(), CONFIRMATIONS):
                if not (exported := self._student(attempt.policy)):
                    break
                if not (marks := self._confirmed(exported)).losses:
                    return exported, marks
        if (own := original.request.actor.policy) and (exported := self._export(own)):
            return exported, replace(self._confirmed(exported), losses=[])
        return self._next_best()

    def _next_best(self) -> tuple[Export, Marks]:
        if self._limited:
            found = [each.best_within(lambda x: bool(self._student(x))) for each in self.searches]
        else:
            found = [attempt for each in self.searches for attempt in each.tried.values()]
        ranked = sorted(filter(None, found), key=merit, reverse=True)[:CONFIRMATIONS]
        judged = []
        for exported in filter(None, (self._student(each.policy) for each in ranked)):
            if not (marks := self._confirmed(exported)).losses:
                return exported, marks
            judged.append((exported, marks))
        if not judged:
            raise CheckError(f"no smaller policy was found, as {self._refusal}")
        exported, marks = judged[0]
        if not self._limited:
            raise CheckError(
                f"no smaller policy was found that does as well. The best has "
                f"{exported.actor.graph.weights:,} weights, and {'; '.join(marks.losses)}. Keep "
                "the original, try another --seed, or give --max-bytes to have the best that fits"
            )
        return exported, marks

    def _confirmed(self, exported: Export) -> Marks:
        self._show(0.9, "confirming")
        return self._original.exam.sit(exported.controller(), next(self._papers))

    def _student(self, policy: Policy) -> Export | None:
        original, actor = self._original, self._original.request.actor
        task = (
            original.task.portable if original.task else actor.policy.task if actor.policy else {}
        )
        training = {"algorithm": "shrink", "original": actor.origin, "seed": original.seed}
        training |= {"assumed": original.assumed} if original.assumed else {}
        return self._export(replace(policy, task=task, training=training))

    def _export(self, policy: Policy) -> Export | None:
        """As `generate` would make it."""
        asked = self._original.request.options
        options = given(CommandOptions, {key: asked.get(key) for key in _OF_THE_C})
        try:
            fitting = on_task(policy, self._original.task, options).fitting()
            return fitting.export_that_fits(surely=True)
        except CheckError as refusal:
            self._refusal = str(refusal)
            return None


def _described(
    original: Original, exported: Export, marks: Marks, file: Path, page: Path
) -> Shrunk:
    policy, exam, actor = exported.actor.policy, original.exam, original.request.actor
    assert policy
    layers = policy.actor.layers if isinstance(policy.actor, Network) else ()
    is_kept = bool(actor.policy and policy.actor is actor.policy.actor)
    weights = original.weights if is_kept else exported.actor.graph.weights
    if marks.losses:
        verdict = f"The best policy that fits falls short: {'; '.join(marks.losses)}."
    elif is_kept:
        verdict = "No smaller policy was found that does as well, so this is the original."
    elif exam.closed_loop:
        verdict = "The new policy does as well as the original."
    else:
        verdict = "The new policy matches the original's actions. It was not run in closed loop."
    notes = list(actor.notes)
    if actor.graph.state:
        notes.append(
            f"In place of its memory, the new policy sees {', '.join(policy.features.names)}."
        )
    elif not actor.features:
        unread = [name for name in names(policy.rig.inputs) if name not in policy.features.names]
        notes += [f"The new policy does not read {', '.join(unread)}."] * bool(unread)
    if original.assumed:
        notes.append(
            f"It gives C but no firmware, for want of the real {' and '.join(original.assumed)}. "
            "For firmware, shrink the original with --task."
        )
    return Shrunk(
        policy=file,
        passed=not marks.losses,
        verdict=verdict,
        losses=marks.losses,
        weights=weights,
        original_weights=original.weights,
        hidden=tuple(len(layer.bias) for layer in layers[:-1]),
        weight_bytes=exported.data_bytes,
        score=marks.score,
        original_score=marks.original_score,
        closed_loop=exam.closed_loop,
        checked=exam.method.format(runs=marks.runs),
        table=[
            ["", "original", "new"],
            ["Weights", f"{original.weights:,}", f"{weights:,}"],
            *marks.table,
        ],
        notes=tuple(notes),
        report=page,
    )


def _tried(searches: list[Search]) -> list[list[str]]:
    def row(attempt: Attempt) -> list[str]:
        network, marks = attempt.policy.actor, attempt.marks
        assert isinstance(network, Network)
        widths = [len(network.mean), *(len(layer.bias) for layer in network.layers)]
        scores = (f"{score:.4g}" for score in (marks.original_score, marks.score))
        outcome = "; ".join(marks.losses) or "passes"
        return ["-".join(map(str, widths)), *scores, str(marks.runs), outcome]

    rows = [row(each.tried[x]) for each in searches for x in each.shapes if x in each.tried]
    return [["Layers", "The original's score", "Its own", "Runs", ""], *rows]
