"""AVR code in simavr, timed by the chip's own timer."""

import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray

from rl2mcu.codegen.emit.c import initialiser
from rl2mcu.codegen.kernels.cpus import Cpu
from rl2mcu.codegen.kernels.measure import LEAN, Measurement
from rl2mcu.codegen.kernels.source import render
from rl2mcu.codegen.toolchain.elf import Image, parse_image
from rl2mcu.codegen.toolchain.gcc import link_with_gcc
from rl2mcu.errors import CheckError
from rl2mcu.rig import Floats

PROGRAMS = ("avr-gcc", "simavr")
SMALL, LARGE = "atmega328p", "atmega2560"
SMALL_FLASH, SMALL_RAM, LARGE_RAM = 32_768, 2_048, 8_192
HARNESS_FLASH, HARNESS_RAM = 1_024, 96
CALL = {SMALL: 8, LARGE: 9}
"""The cycles that the harness takes to pass two pointers and call."""
PATIENCE_S = 120


def measure(
    files: Mapping[str, str], cpu: Cpu, rows: Floats, outputs: int, gcc: bool, flags: Sequence[str]
) -> Measurement:
    """On an ATmega328P, or on an ATmega2560 what is too large for it."""
    # Without LTO, each function's stack is on record.
    content, frames = link_with_gcc(cpu.gcc, files, _bare((*flags, "-fno-lto", "-fstack-usage")))
    alone = parse_image(content)
    ram = alone.ram_bytes + 4 * (rows.shape[1] + outputs) + HARNESS_RAM
    flash = alone.flash_bytes + rows.nbytes + HARNESS_FLASH
    mcu = SMALL if flash <= SMALL_FLASH and ram + sum(frames) <= SMALL_RAM else LARGE
    harness = render(
        "avr_harness.c.j2", words=initialiser(rows.view("<u4")), shape=rows.shape, outputs=outputs
    )
    words = np.zeros(0, "<u4")
    if ram + sum(frames[:2]) <= LARGE_RAM:  # simavr hangs when the stack leaves the RAM
        sources = {**files, "avr-harness.c": harness}
        words = _simulate(link_with_gcc(cpu.gcc, sources, _options(mcu, flags))[0], mcu)
    if len(words) != len(rows) * (outputs + 1) + 1:
        raise CheckError("the code needs more than 8 KB of RAM, which no AVR has: use an Arm board")
    table, stack = words[:-1].reshape(len(rows), -1), int(words[-1])
    results, cycles = table[:, 1:].copy().view("<f4"), int(table[:, 0].max()) - CALL[mcu]
    return Measurement(results, cycles, 0, alone.flash_bytes, alone.ram_bytes, stack)


def link(files: Mapping[str, str], cpu: Cpu, gcc: bool, flags: Sequence[str]) -> Image:
    return parse_image(link_with_gcc(cpu.gcc, files, _bare(flags))[0])


def _bare(flags: Sequence[str]) -> tuple[str, ...]:
    return *_options(LARGE, flags), "-nostartfiles", "-Wl,--entry=bench", "-Wl,--undefined=bench"


def _options(mcu: str, flags: Sequence[str]) -> tuple[str, ...]:
    return f"-mmcu={mcu}", "-std=gnu11", *LEAN, *flags


def _simulate(image: bytes, mcu: str) -> NDArray[np.uint32]:
    """The words that the harness printed."""
    with TemporaryDirectory() as scratch:
        Path(scratch, "image.elf").write_bytes(image)
        command = ["simavr", "--mcu", mcu, "--freq", "16000000", "image.elf"]
        done = subprocess.run(command, cwd=scratch, capture_output=True, timeout=PATIENCE_S)
    found = re.findall(rb"=([0-9a-f]{8})", done.stdout + done.stderr)
    return np.array([int(word, 16) for word in found], "<u4")
