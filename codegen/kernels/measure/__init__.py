"""Compile C for a chip, run it in an emulator, and say what it costs.

The C defines `void bench(const float *in, float *out)`, which is called once for each row of
inputs. Static variables keep their values from call to call.
"""

from collections.abc import Mapping, Sequence
from shutil import which

import numpy as np
from numpy.typing import ArrayLike

from rl2mcu.codegen.kernels.cpus import find_cpu
from rl2mcu.codegen.kernels.measure.image import Image, Measurement

__all__ = ["Measurement", "can_run", "link", "measure"]


def can_run(cpu: str) -> bool:
    """Arm needs only what pip installed. AVR needs avr-gcc and simavr."""
    if cpu == "avr":
        return all(map(which, ("avr-gcc", "simavr")))
    return bool(find_cpu(cpu).zig_flags)


def link(files: Mapping[str, str], cpu: str, *, flags: Sequence[str] = ()) -> Image:
    """All that `bench` reaches, to be weighed and not run."""
    if cpu == "avr":
        from rl2mcu.codegen.kernels.measure import avr

        return avr.link(files, flags)
    from rl2mcu.codegen.kernels.measure import arm

    return arm.link(files, find_cpu(cpu), False, flags)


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
    if cpu == "avr":
        from rl2mcu.codegen.kernels.measure import avr

        return avr.measure(files, rows, outputs, flags)
    from rl2mcu.codegen.kernels.measure import arm

    return arm.measure(files, find_cpu(cpu), rows, outputs, gcc, flags)
