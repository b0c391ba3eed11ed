"""Linked programs, and what was measured on them."""

import re
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from shutil import which
from tempfile import TemporaryDirectory

import numpy as np
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from numpy.typing import NDArray

from rl2mcu.errors import CheckError, InputError
from rl2mcu.rig import Floats

LEAN = ("-Os", "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections")


@dataclass(frozen=True)
class Measurement:
    outputs: Floats
    each_cycles: NDArray[np.int64]
    """For each call, from its first instruction to its return, with no wait for memory."""
    flash_reads: int
    """At most this many reads in one call can each cost a wait state."""
    flash_bytes: int
    """Of all that `bench` reaches, library routines included."""
    ram_bytes: int
    """Static variables."""
    stack_bytes: int
    compiler: str

    @property
    def cycles(self) -> int:
        """Of the slowest call."""
        return int(self.each_cycles.max())


class Image:
    def __init__(self, content: bytes, frames: Sequence[int] = ()) -> None:
        self.content = content
        self.frames = sorted(frames, reverse=True)
        """The stack of each function, if GCC was given -fstack-usage."""
        elf = ELFFile(BytesIO(content))
        self.entry: int = elf["e_entry"]
        sections = [part for part in elf.iter_sections() if part["sh_flags"] & SH_FLAGS.SHF_ALLOC]
        self.pieces: list[tuple[int, bytes]] = [
            (part["sh_addr"], part.data()) for part in sections if part["sh_type"] != "SHT_NOBITS"
        ]
        self.flash_bytes = sum(len(data) for _, data in self.pieces)
        self.ram_bytes: int = sum(
            part["sh_size"] for part in sections if part["sh_flags"] & SH_FLAGS.SHF_WRITE
        )


def link_with_gcc(gcc: str, files: Mapping[str, str], flags: Sequence[str]) -> Image:
    if not which(gcc):
        raise InputError(f"{gcc} is not installed, or not on the PATH")
    with TemporaryDirectory() as scratch:
        for name, text in files.items():
            Path(scratch, name).write_text(text, encoding="utf-8")
        sources = [name for name in files if name.endswith((".c", ".cpp"))]
        command = [gcc, "-I.", *flags, *sources, "-lm", "-o", "image.elf"]
        done = subprocess.run(command, cwd=scratch, capture_output=True, errors="replace")
        if done.returncode:
            raise CheckError(f"{gcc} could not build the C:\n{done.stderr[-4000:]}")
        usage = b"".join(path.read_bytes() for path in Path(scratch).glob("*.su"))
        frames = [int(size) for size in re.findall(rb"\t(\d+)\t", usage)]
        return Image(Path(scratch, "image.elf").read_bytes(), frames)
