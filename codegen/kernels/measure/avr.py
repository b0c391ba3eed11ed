"""AVR code in simavr, timed by the chip's own timer."""

import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from rl2mcu.codegen.c import initialiser
from rl2mcu.codegen.kernels.measure.image import LEAN, Image, Measurement, link_with_gcc
from rl2mcu.codegen.kernels.source import render
from rl2mcu.errors import CheckError
from rl2mcu.rig import Floats

SMALL, LARGE = "atmega328p", "atmega2560"
SMALL_FLASH, SMALL_RAM = 32_768, 2_048
HARNESS_FLASH, HARNESS_RAM = 1_024, 64
CALL = 8
"""The cycles that the harness takes to pass two pointers and call."""
PATIENCE_S = 300


def measure(
    files: Mapping[str, str], inputs: Floats, outputs: int, flags: Sequence[str]
) -> Measurement:
    """On an ATmega328P, or on an ATmega2560 what is too large for it."""
    options = ("-std=gnu11", *LEAN, *flags)
    bare = ("-nostartfiles", "-Wl,--entry=bench", "-Wl,--undefined=bench")
    alone = link_with_gcc("avr-gcc", files, (f"-mmcu={LARGE}", *bare, *options))
    harness = render(
        "avr_harness.c.j2",
        words=initialiser(inputs.view("<u4")),
        shape=inputs.shape,
        outputs=outputs,
    )
    sources = {**files, "avr-harness.c": harness}
    ram = alone.ram_bytes + 4 * (inputs.shape[1] + outputs) + HARNESS_RAM
    small = alone.flash_bytes + inputs.nbytes + HARNESS_FLASH <= SMALL_FLASH and ram < SMALL_RAM
    for mcu in (SMALL, LARGE) if small else (LARGE,):
        words = _simulate(link_with_gcc("avr-gcc", sources, (f"-mmcu={mcu}", *options)), mcu)
        if len(words) == len(inputs) * (outputs + 1) + 1:
            table, stack = words[:-1].reshape(len(inputs), -1), int(words[-1])
            cycles = table[:, 0].astype(np.int64) - CALL - (mcu == LARGE)
            results = table[:, 1:].copy().view("<f4")
            sizes = alone.flash_bytes, alone.ram_bytes, stack
            return Measurement(results, cycles, 0, *sizes, "avr-gcc")
    raise CheckError(f"the code does not run in the 8 KB of RAM of an {LARGE}, the largest AVR")


def _simulate(image: Image, mcu: str) -> "np.ndarray[tuple[int], np.dtype[np.uint32]]":
    """The words that the harness printed."""
    with TemporaryDirectory() as scratch:
        Path(scratch, "image.elf").write_bytes(image.content)
        command = ["simavr", "--mcu", mcu, "--freq", "16000000", "image.elf"]
        done = subprocess.run(command, cwd=scratch, capture_output=True, timeout=PATIENCE_S)
    found = re.findall(rb"=([0-9a-f]{8})", done.stdout + done.stderr)
    return np.array([int(word, 16) for word in found], "<u4")
