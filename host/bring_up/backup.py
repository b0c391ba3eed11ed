"""What a board has stored, carried across the upload that wipes it."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Literal, Self

from pydantic import ConfigDict, ValidationError

from rl2mcu.files import cache_folder, write_whole
from rl2mcu.firmware.protocol import Region
from rl2mcu.host.link.link import Link, Settings
from rl2mcu.rig import Declared, Rig, names


class Backup(Declared):
    model_config = ConfigDict(ser_json_bytes="hex", val_json_bytes="hex")

    format: Literal[1] = 1
    wiring: tuple[str, ...]
    """What the settings refer to. They mean nothing on a rig that differs in this."""
    trim: float
    """In SI units, as the next firmware may scale its readings otherwise."""
    settings: Settings

    @classmethod
    def of(cls, link: Link) -> Self:
        return cls(wiring=_wiring(link.rig), trim=link.trim(), settings=link.settings())

    @property
    def is_blank(self) -> bool:
        return replace(self.settings, imu=b"") == Settings()

    def restore(self, link: Link) -> bool:
        """False if the board is now for another rig."""
        if self.wiring != _wiring(link.rig):
            return False
        link.configure(self.settings)
        link.set_trim(self.trim)
        link.store(Region.SETTINGS)
        return True

    def keep(self, serial_number: str) -> None:
        """On disk, for when an upload fails half way and leaves a board that cannot be asked."""
        write_whole(_file(serial_number), self.model_dump_json(indent=2))

    @classmethod
    def kept(cls, serial_number: str) -> Self | None:
        try:
            return cls.model_validate_json(_file(serial_number).read_bytes())
        except (FileNotFoundError, ValidationError):
            return None


def _wiring(rig: Rig) -> tuple[str, ...]:
    return (rig.sensors, *names(rig.readings + rig.outputs))


def _file(serial_number: str) -> Path:
    return (
        cache_folder("boards") / f"{hashlib.sha256(serial_number.encode()).hexdigest()[:16]}.json"
    )
