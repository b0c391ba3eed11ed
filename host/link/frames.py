"""Messages to bytes and back: COBS(message, CRC-32), then a zero."""

import struct
from collections.abc import Mapping
from typing import Any
from zlib import crc32

from cobs import cobs

from rl2mcu.errors import InputError
from rl2mcu.firmware.protocol import HEADER, VERSION, Message, Record

CRC_BYTES = 4
CRC_RESIDUE = 0x2144DF1C
"""The CRC-32 of any message followed by its own CRC."""
LONGEST_FRAME = 4096
STRUCT_CODES = {"uint8": "B", "uint16": "H", "uint32": "I", "int32": "i"}


def layout(record: Record, lengths: Mapping[str, int] | None = None) -> struct.Struct:
    """The record as `struct` packs it: a message with its header, and without a trailing chunk."""
    codes = "<"
    for field in (HEADER.fields if isinstance(record, Message) else ()) + record.fields:
        if field.count is None:
            codes += STRUCT_CODES[field.kind]
        elif isinstance(field.count, int):
            codes += f"{field.count}s"
        elif field.count != "chunk":
            codes += f"{(lengths or {})[field.count]}{STRUCT_CODES[field.kind]}"
    return struct.Struct(codes)


def pack(
    message: Message, sequence: int, *values: Any, lengths: Mapping[str, int] | None = None
) -> bytes:
    return layout(message, lengths).pack(VERSION, message.code, sequence, *values)


def unpack(record: Record, data: bytes) -> dict[str, Any]:
    """A record of fixed size, by field name."""
    if len(data) != layout(record).size:
        raise InputError(f"the board's {record.name} makes no sense: flash it again")
    names = [field.name for field in record.fields]
    return dict(zip(names, layout(record).unpack(data), strict=True))


def frame(message: bytes) -> bytes:
    wire: bytes = cobs.encode(message + crc32(message).to_bytes(CRC_BYTES, "little"))
    return wire + b"\0"


HEADER_LAYOUT = layout(HEADER)


class Deframer:
    """Finds the undamaged messages in a stream of bytes, however it is cut up."""

    def __init__(self) -> None:
        self.bad_frames = 0
        self._unfinished = b""

    def feed(self, data: bytes) -> list[bytes]:
        *frames, unfinished = (self._unfinished + data).split(b"\0")
        self._unfinished = unfinished[-LONGEST_FRAME:]
        messages = []
        for wire in filter(None, frames):
            try:
                decoded = cobs.decode(wire)
            except cobs.DecodeError:
                decoded = b""
            if len(decoded) >= HEADER_LAYOUT.size + CRC_BYTES and crc32(decoded) == CRC_RESIDUE:
                messages.append(decoded[:-CRC_BYTES])
            else:
                self.bad_frames += 1
        return messages
