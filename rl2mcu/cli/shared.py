"""The options that several commands take, and the way that they all print."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

PolicyArgument = Annotated[
    Path,
    typer.Argument(metavar="POLICY", help="A policy.onnx, its run, or an actor from elsewhere."),
]
TaskOption = Annotated[
    str | None,
    typer.Option("--task", help="The task, for an actor trained elsewhere or your own plant."),
]
OutputOption = Annotated[
    str | None, typer.Option("--output", help="Which output of an ONNX actor is the action.")
]
NormalizeOption = Annotated[
    Path | None, typer.Option("--normalize", help="A checkpoint's VecNormalize statistics.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout.")]


def print_json(result: Any) -> None:
    """One line of strict JSON from a dataclass or a mapping."""
    print(json.dumps(_plain(result)), flush=True)


def print_rows(rows: Iterable[Sequence[object]]) -> None:
    """A table without rules, in left-aligned columns."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def _plain(value: Any) -> Any:
    if is_dataclass(value) and not isinstance(value, type):
        return _plain(asdict(value))
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not abs(value) < float("inf"):
        return None
    return str(value) if isinstance(value, Path) else value
