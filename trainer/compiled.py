"""The one way that learners use numba."""

from collections.abc import Callable
from typing import TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., object])

_OPTIONS = {
    # Sums may be reordered, so that they vectorise; NaN and infinity keep their meaning.
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def compiled(function: Function) -> Function:
    """Compile on the first call, and keep the result on disk.

    numba notices edits to the function's own file only. After editing one that it calls,
    delete the `__pycache__` folder beside it.
    """
    return cast(Function, njit(cache=True, **_OPTIONS)(function))


def inner(function: Function) -> Function:
    """For compiled callers only, never Python. It may neither create nor return an array, so it
    needs no reference counting, and both compiles and runs faster."""
    return cast(Function, njit(no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function))
