"""The processors that have a kernel, and how to compile for each."""

from dataclasses import dataclass

from rl2mcu.errors import InputError, unknown


@dataclass(frozen=True)
class Cpu:
    name: str
    kernel: str | None = None
    """The template of its assembly."""
    condition: str = ""
    """When the preprocessor takes that assembly. Anywhere else, C reads the same weights."""
    widest: int = 2**15
    """The most inputs or rows that the assembly can count."""
    dual_multiply: bool = False
    zig_flags: tuple[str, ...] = ()
    gcc: str = ""
    gcc_flags: tuple[str, ...] = ()


CPUS = {
    cpu.name: cpu
    for cpu in (
        Cpu("portable"),
        Cpu(
            "cortex-m0plus",
            kernel="cortex_m0plus.c.j2",
            condition="defined(__GNUC__) && defined(__thumb__) && defined(__ARMEL__)",
            zig_flags=("-target", "thumb-freestanding-eabi", "-mcpu=cortex_m0plus"),
            gcc="arm-none-eabi-gcc",
            gcc_flags=("-mcpu=cortex-m0plus", "-mthumb"),
        ),
        Cpu(
            "cortex-m4f",
            kernel="cortex_m4.c.j2",
            condition="defined(__GNUC__) && defined(__thumb2__) && defined(__ARM_FEATURE_DSP)",
            dual_multiply=True,
            zig_flags=("-target", "thumb-freestanding-eabihf", "-mcpu=cortex_m4+vfp4d16sp"),
            gcc="arm-none-eabi-gcc",
            gcc_flags=("-mcpu=cortex-m4", "-mthumb", "-mfpu=fpv4-sp-d16", "-mfloat-abi=hard"),
        ),
        Cpu(
            "avr",
            kernel="avr.c.j2",
            condition="defined(__AVR_HAVE_MUL__)",
            widest=512,
            gcc="avr-gcc",
            gcc_flags=("-mmcu=atmega328p",),
        ),
    )
}


def find_cpu(name: str) -> Cpu:
    if name not in CPUS:
        raise InputError(unknown("CPU", name, CPUS))
    return CPUS[name]
