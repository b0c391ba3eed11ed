"""Compile C for a chip, run it in an emulator, and say what it costs.

The C defines `void bench(const float *in, float *out)`, which is called once for each row of
inputs. Static variables keep their values from call to call.

A CPU names its measurer: a module here with `link`, `measure` and the `PROGRAMS` that it needs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from shutil import which
from types import ModuleType
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from rl2mcu.codegen.kernels.cpus import find_cpu
from rl2mcu.codegen.toolchain.elf import Image
from rl2mcu.rig import Floats

LEAN = ("-Os", "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections")
KERNELS_IN_RAM = "-DRL2MCU_KERNELS_IN_RAM"


@dataclass(frozen=True)
class Measurement:
    outputs: Floats
    cycles: int
    """Of the slowest call, from its first instruction to its return, with no wait states."""
    flash_reads: int
    """With all code in flash, at most this many reads in one call can each cost a wait state."""
    flash_bytes: int
    """Of all that `bench` reaches, library routines included."""
    ram_bytes: int
    """Static variables."""
    stack_bytes: int
    kernel_bytes: int = 0
    """Of the kernels that KERNELS_IN_RAM has moved."""
    kernel_reads: int = 0
    """Those of the `flash_reads` that they save."""


def can_run(cpu: str) -> bool:
    return bool(find_cpu(cpu).measurer) and all(map(which, _measurer(cpu).PROGRAMS))


def link(files: Mapping[str, str], cpu: str, *, flags: Sequence[str] = ()) -> Image:
    """All that `bench` reaches, to be weighed and not run."""
    return cast(Image, _measurer(cpu).link(files, find_cpu(cpu), False, flags))


def measure(
    files: Mapping[str, str],
    cpu: str,
    inputs: ArrayLike,
    outputs: int,
    *,
    gcc: bool = False,
    flags: Sequence[str] = (),
) -> Measurement:
    """Arm code is compiled by ziglang's Clang, or with `gcc` by arm-none-eabi-gcc.

    It is optimised for size, as Arduino's is, unless `flags` say otherwise.
    """
    rows = np.atleast_2d(np.asarray(inputs, "<f4"))
    found = _measurer(cpu).measure(files, find_cpu(cpu), rows, outputs, gcc, flags)
    return cast(Measurement, found)


def _measurer(cpu: str) -> ModuleType:
    return import_module(f"{__name__}.{find_cpu(cpu).measurer}")
