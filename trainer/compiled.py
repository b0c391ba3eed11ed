"""The one way that learners use numba."""

from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar, cast
from zlib import crc32

from numba import njit, typeof

Function = TypeVar("Function", bound=Callable[..., object])

_OPTIONS = {
    # Sums may be reordered, so that they vectorise; NaN and infinity keep their meaning.
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def compiled(function: Function) -> Function:
    """Compile on the first call, and keep the result on disk."""
    # numba would notice edits to this function's file, but not to those of what it calls.
    function.__qualname__ += f"_{_callees_digest(Path(function.__code__.co_filename).parent):x}"
    return cast(Function, njit(cache=True, **_OPTIONS)(function))


def compiled_once(function: Function) -> Function:
    """As `compiled`, for Python callers whose arguments always have the types of the first call.
    Not looking at them again saves 10 µs a call, where a whole PPO update may take 150."""
    dispatcher: Any = compiled(function)
    entry_point: Any = None

    @wraps(function)
    def call(*arguments: object) -> object:
        nonlocal entry_point
        entry_point = entry_point or dispatcher.compile(tuple(map(typeof, arguments)))
        return entry_point(*arguments)

    return cast(Function, call)


def inner(function: Function) -> Function:
    """For compiled callers only, never Python. It may neither create nor return an array, so it
    needs no reference counting, and both compiles and runs faster."""
    return cast(Function, njit(no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function))


@cache
def _callees_digest(folder: Path) -> int:
    sources = (path.read_bytes() for path in sorted(folder.glob("*.py")))
    return crc32(b"".join(text for text in sources if b"@inner" in text or b"@intrinsic" in text))
