"""The one way that learners use numba."""

from collections.abc import Callable
from typing import TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., object])

# Sums may be reordered, so that they vectorise; NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


def compiled(function: Function) -> Function:
    """Compile on the first call, and keep the result on disk.

    numba notices edits to the function's own file only. After editing one that it calls,
    delete the `__pycache__` folder beside it.
    """
    options = {"fastmath": _FAST_MATH, "error_model": "numpy", "no_cfunc_wrapper": True}
    return cast(Function, njit(cache=True, **options)(function))
