"""The two ways a command fails. Each message names the cause and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class Rl2mcuError(Exception):
    """A failure that the user can act on, shown without a traceback."""

    exit_status = 1


class CheckError(Rl2mcuError):
    """The input was sound but a check failed: over budget, out of tolerance, a board fault."""


class InputError(Rl2mcuError):
    """A file, option, port or tool that cannot be used as it is."""

    exit_status = 2


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """The message for a name that is not among `known`, with the likeliest meaning."""
    by_lower_case = {choice.lower(): choice for choice in known}
    if close := get_close_matches(name.lower(), by_lower_case, n=1):
        return f"unknown {kind} {name!r}: did you mean {by_lower_case[close[0]]!r}?"
    return f"unknown {kind} {name!r}: choose from {', '.join(by_lower_case.values())}"
