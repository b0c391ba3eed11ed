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
    serial_number: str | None = None
    """Of the board's USB port. Only a board that has one can be told from another later."""

    @classmethod
    def take(cls, link: Link, serial_number: str | None = None) -> Self | None:
        """None for a board that holds nothing. Until it is restored, the backup is also on disk,
        as an upload that fails half way leaves a board that cannot be asked again."""
        settings = link.settings()
        if replace(settings, imu=b"") == Settings():
            return None
        backup = cls(
            wiring=_wiring(link.rig),
            trim=link.trim(),
            settings=settings,
            serial_number=serial_number,
        )
        if serial_number:
            write_whole(_file(serial_number), backup.model_dump_json(indent=2))
        return backup

    def restore(self, link: Link) -> bool:
        """False if the board is now for another rig."""
        if fits := self.wiring == _wiring(link.rig):
            link.configure(self.settings)
            link.set_trim(self.trim)
            link.store(Region.SETTINGS)
        if self.serial_number:  # or one day it would bring back signs that no longer hold
            _file(self.serial_number).unlink(missing_ok=True)
        return fits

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
