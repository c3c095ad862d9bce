"""Where the fields of a GRIB file lie. ecCodes decodes them; this only follows the section lengths.

earthkit-data decodes the header of every message, at about the cost of its values, and it passes over
a cut-off message and the second field of an NCEP message without a word.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import BinaryIO

Span = tuple[int, int]  # offset and length
_LONG_GRIB1 = 0x800000
_EARLIER_BITMAP = 254


class BrokenMessageError(Exception):
    """The file ends inside a message, or a message does not end where its header says."""


@dataclass(frozen=True)
class Field:
    """The sections of one field, by number. In GRIB2 a message can hold several fields."""

    file: BinaryIO
    edition: int
    sections: dict[int, Span]

    def section(self, number: int) -> bytes:
        return _read(self.file, *self.sections[number]) if number in self.sections else b""

    def grid_section(self) -> bytes:
        return self.section(2 if self.edition == 1 else 3)

    def header(self) -> tuple[datetime, bytes]:
        """The reference time, and the rest of what identifies the field, which repeats from date to date."""
        first = self.section(1)
        if self.edition == 1:
            year, month, day, hour, minute = first[12:17]
            time = datetime((first[24] - 1) * 100 + year, month, day, hour, minute)
            return time, first[:12] + first[17:24] + first[25:26] + first[28:]
        month, day, hour, minute = first[14:18]
        time = datetime(int.from_bytes(first[12:14]), month, day, hour, minute)
        return time, self.section(0)[:8] + first[:12] + first[19:] + self.section(2) + self.section(4)

    def message(self) -> bytes:
        """A message that holds this field alone."""
        if self.edition == 1:
            return self.section(0)
        body = [self.section(number) for number in range(1, 8)]
        length = 16 + sum(map(len, body)) + 4
        return b"".join([self.section(0)[:8], length.to_bytes(8), *body, b"7777"])


def messages(file: BinaryIO) -> Iterator[tuple[int, list[Field]]]:
    """The offset and the fields of each message. Padding and bulletin headers may lie between them."""
    offset = 0
    while True:
        file.seek(offset)
        block = file.read(512)
        start = block.find(b"GRIB")
        if start >= 0:
            fields, end = message_at(file, offset + start)
            yield offset + start, fields
            offset = end
        elif len(block) == 512:
            offset += 512 - 3
        elif block.endswith((b"G", b"GR", b"GRI")):
            raise BrokenMessageError
        else:
            return


def message_at(file: BinaryIO, offset: int) -> tuple[list[Field], int]:
    """The fields of the message that starts here, and where it ends."""
    start = _read(file, offset, 16)
    if start[7] == 1:
        fields, end = _edition_1(file, offset, int.from_bytes(start[4:7]), has=start[15])
    elif start[7] == 2:
        end = offset + int.from_bytes(start[8:16])
        fields = list(_edition_2(file, offset, end))
    else:
        raise BrokenMessageError
    if not fields or _read(file, end - 4, 4) != b"7777":
        raise BrokenMessageError
    return fields, end


def _edition_1(file: BinaryIO, offset: int, length: int, has: int) -> tuple[list[Field], int]:
    sections = {}
    position = offset + 8
    for number, present in ((1, True), (2, has & 0x80), (3, has & 0x40), (4, True)):
        if present:
            sections[number] = position, int.from_bytes(_read(file, position, 3))
            position += sections[number][1]
    if length & _LONG_GRIB1 and sections[4][1] < 120:  # ECMWF's way to count past 8 MB
        length = (length - _LONG_GRIB1) * 120 - sections[4][1] + 4
    if length < sections[4][0] - offset:
        raise BrokenMessageError
    return [Field(file, 1, {0: (offset, length), **sections})], offset + length


def _edition_2(file: BinaryIO, offset: int, end: int) -> Iterator[Field]:
    sections = {0: (offset, 16)}
    position = offset + 16
    while position < end - 4:
        start = _read(file, position, 6)
        length, number = int.from_bytes(start[:4]), start[4]
        if length < 5 or not 1 <= number <= 7:
            raise BrokenMessageError
        if number != 6 or start[5] != _EARLIER_BITMAP:
            sections[number] = position, length
        if number == 6 and start[5] == 0:
            sections[_EARLIER_BITMAP] = position, length
        elif number == 6 and start[5] == _EARLIER_BITMAP and _EARLIER_BITMAP in sections:
            sections[6] = sections[_EARLIER_BITMAP]
        if number == 7:
            yield Field(file, 2, dict(sections))
        position += length


def _read(file: BinaryIO, offset: int, length: int) -> bytes:
    file.seek(offset)
    data = file.read(length)
    if len(data) < length:
        raise BrokenMessageError
    return data
