"""How the rig that a board was flashed for differs from the one that the host expects."""

from collections.abc import Iterator, Sequence

from rl2mcu.rig import Limit, Rig, Signal, names


def differences(here: Rig, board: Rig) -> list[str]:
    """One phrase for each thing that `Rig.hash` covers and that is not the same."""
    found = []
    if here.period != board.period:
        found.append(_both("the period is", *(f"{r.period * 1000:g} ms" for r in (here, board))))
    if here.sensors != board.sensors:
        found.append(_both("the sensors are", repr(here.sensors), repr(board.sensors)))
    for kind in ("inputs", "outputs", "monitors"):
        found.extend(_signals(kind, getattr(here, kind), getattr(board, kind)))
    if here.limits != board.limits:
        found.append(_both("the limits are", _limits(here.limits), _limits(board.limits)))
    return found


def _signals(kind: str, here: Sequence[Signal], board: Sequence[Signal]) -> Iterator[str]:
    if names(here) != names(board):
        yield _both(f"the {kind} are", *(", ".join(names(s)) or "none" for s in (here, board)))
        return
    for ours, theirs in zip(here, board, strict=True):
        for key in Signal.model_fields:
            mine, its = getattr(ours, key), getattr(theirs, key)
            if mine != its and (key != "resolution" or kind == "outputs"):
                yield _both(f"{ours.name}.{key} is", repr(mine), repr(its))


def _limits(limits: Sequence[Limit]) -> str:
    described = (f"{x.signal} {x.low} to {x.high} ({x.reason})" for x in limits)
    return ", ".join(described) or "none"


def _both(subject: str, here: str, board: str) -> str:
    return f"{subject} {here} here, but {board} on the board"
