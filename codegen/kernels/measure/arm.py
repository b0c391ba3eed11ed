"""Cortex-M code in Unicorn, with cycles counted from the blocks of instructions that it ran."""

from collections.abc import Mapping, Sequence
from importlib.resources import files as package_files
from itertools import pairwise

import numpy as np
import unicorn
from unicorn import arm_const

from rl2mcu.codegen.kernels.cpus import Cpu
from rl2mcu.codegen.kernels.measure import LEAN, Measurement
from rl2mcu.codegen.kernels.measure.timing import FLASH_LINE, cost_of
from rl2mcu.codegen.toolchain.elf import Image, parse_image, read_image
from rl2mcu.codegen.toolchain.gcc import link_with_gcc
from rl2mcu.codegen.toolchain.zig import compile_c
from rl2mcu.errors import CheckError
from rl2mcu.rig import Floats

PROGRAMS = ()
# arm.ld puts code and static variables here too. All are far larger than any chip's.
FLASH_SIZE, RAM, RAM_SIZE = 1 << 26, 0x2000_0000, 1 << 22
STACK_SIZE = 1 << 20
STACK_TOP = RAM + RAM_SIZE - 2 * STACK_SIZE
INPUTS, OUTPUTS = STACK_TOP, STACK_TOP + STACK_SIZE
FINISH = 0x10
THUMB = 1
"""The bit that every address to jump to must have."""
PAINT = b"\xc5"
PATIENCE_US = 300_000_000


def measure(
    files: Mapping[str, str], cpu: Cpu, rows: Floats, outputs: int, gcc: bool, flags: Sequence[str]
) -> Measurement:
    image = link(files, cpu, gcc, flags)
    core = Core(image, cpu)
    results, cycles, reads, saved = zip(*(core.call(row, outputs) for row in rows), strict=True)
    sizes = image.flash_bytes, image.ram_bytes, core.deepest_stack()
    kernels = image.symbols["end_of_kernels"] - RAM, min(saved)
    return Measurement(np.array(results), max(cycles), max(reads), *sizes, *kernels)


def link(files: Mapping[str, str], cpu: Cpu, gcc: bool, flags: Sequence[str]) -> Image:
    sources = {**files, "arm.ld": _beside("arm.ld")}
    options = ("-Wl,-T,arm.ld", "-Wl,--entry=bench", *flags)
    if not gcc:
        return link_with_clang(sources, cpu, options)
    bare = ("-nostartfiles", "--specs=nano.specs", "--specs=nosys.specs")
    return parse_image(link_with_gcc(cpu.gcc, sources, (*cpu.gcc_flags, *bare, *LEAN, *options))[0])


def link_with_clang(files: Mapping[str, str], cpu: Cpu, flags: Sequence[str]) -> Image:
    """Float policies need the few declarations of math.h, which a bare chip lacks."""
    lean = (*LEAN, "-g", "-fomit-frame-pointer", "-fno-unwind-tables")
    sources = {**files, "math.h": _beside("math.h")}
    return read_image(compile_c(sources, (*cpu.zig_flags, *lean, *flags), "image.elf"))


def _beside(name: str) -> str:
    return package_files(__package__).joinpath(name).read_text(encoding="utf-8")


def cortex_m(core: str) -> unicorn.Uc:
    """With no memory yet. `core` is as Unicorn names it: M0, M4 and so on."""
    # UC_MODE_MCLASS would let an M0+ run instructions that it lacks.
    engine = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
    engine.ctl_set_cpu_model(getattr(arm_const, f"UC_CPU_ARM_CORTEX_{core}"))
    engine.ctl_set_tcg_buffer_size(1 << 24)  # the default reserves a gigabyte
    return engine


class Core:
    def __init__(self, image: Image, cpu: Cpu) -> None:
        self._entry, self._core = image.entry, cpu.core
        self._blocks: list[tuple[int, int]] = []
        self._code: dict[tuple[int, int], bytes] = {}
        self.chip = cortex_m(cpu.core)
        self.chip.mem_map(0, FLASH_SIZE, unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
        self.chip.mem_map(RAM, RAM_SIZE)
        for address, data in image.flash.items():
            self.chip.mem_write(address, data)
        self.chip.mem_write(STACK_TOP - STACK_SIZE, PAINT * STACK_SIZE)
        note = self._blocks.append
        self.chip.hook_add(unicorn.UC_HOOK_BLOCK, lambda _, start, size, __: note((start, size)))

    def call(self, inputs: Floats, outputs: int) -> tuple[Floats, int, int, int]:
        """The outputs, the cycles, a bound on the reads of flash, and how many RAM has saved."""
        self._blocks.clear()
        self.chip.mem_write(INPUTS, inputs.tobytes())
        self.chip.reg_write(arm_const.UC_ARM_REG_R0, INPUTS)
        self.chip.reg_write(arm_const.UC_ARM_REG_R1, OUTPUTS)
        self.chip.reg_write(arm_const.UC_ARM_REG_SP, STACK_TOP)
        self.chip.reg_write(arm_const.UC_ARM_REG_LR, FINISH | THUMB)
        try:
            self.chip.emu_start(self._entry | THUMB, FINISH, timeout=PATIENCE_US)
        except unicorn.UcError as error:
            raise CheckError(f"the code crashed in the emulator: {error}") from error
        if self.chip.reg_read(arm_const.UC_ARM_REG_PC) != FINISH:
            raise CheckError("the code did not return in the emulator")
        return np.frombuffer(self.chip.mem_read(OUTPUTS, 4 * outputs), "<f4"), *self._count()

    def deepest_stack(self) -> int:
        touched = len(self.chip.mem_read(STACK_TOP - STACK_SIZE, STACK_SIZE).lstrip(PAINT))
        return touched + -touched % 4

    def _count(self) -> tuple[int, int, int]:
        cycles = reads = saved = 0
        for block, (after, _) in pairwise([*self._blocks, (FINISH, 0)]):
            start, size = block
            if block not in self._code:
                self._code[block] = bytes(self.chip.mem_read(start, size))
            cost = cost_of(self._code[block], self._core)
            cycles += cost.cycles + cost.if_taken * (after != start + size)
            lines = (start + size - 1) // FLASH_LINE - start // FLASH_LINE + 1
            reads, saved = reads + cost.data_reads + lines, saved + lines * (start >= RAM)
        return cycles, reads, saved
