"""Read a pickle as data. Nothing that it names is imported or called."""

import io
import pickle
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Inert(dict[Any, Any]):
    """In place of any object. Its class tells what the pickle named; it holds any items."""

    named = ""
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __new__(cls, *arguments: Any, **_: Any) -> "Inert":
        inert = super().__new__(cls)
        inert.arguments = arguments
        return inert

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __call__(self, *arguments: Any) -> "Inert":
        return Inert(self, *arguments)

    def append(self, _: Any) -> None:
        """Lists of other classes hold nothing that we need."""


class _Unpickler(pickle._Unpickler):  # the one in C sizes its memo by numbers from the file
    def find_class(self, module: str, name: str) -> type[Inert]:
        return type("Inert", (Inert,), {"named": f"{module}.{name}"})


def read_pickle(data: bytes) -> Any:
    return _Unpickler(io.BytesIO(data)).load()


def name_of(value: Any) -> str:
    """The last part of what an object or a class was named as, such as Box or ReLU."""
    return str(getattr(value, "named", "")).rpartition(".")[2]


def array(value: Any) -> NDArray[np.float64]:
    """The numbers of a pickled numpy array or scalar, or of a plain number."""
    match name_of(value):
        case "_reconstruct":
            _, shape, dtype, is_fortran, data = value.state
        case "_frombuffer":
            data, dtype, shape, order = value.arguments
            is_fortran = order == "F"
        case "scalar":
            (dtype, data), shape, is_fortran = value.arguments, (), False
        case _:
            return np.array(float(value))
    numbers = np.frombuffer(data, np.dtype(str(dtype.arguments[0])).newbyteorder(dtype.state[1]))
    return numbers.reshape(shape, order="F" if is_fortran else "C").astype(np.float64)
