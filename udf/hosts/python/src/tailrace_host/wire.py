"""The protocol's numbers, strings and types."""

from __future__ import annotations

import enum
import struct
from array import array
from collections.abc import Iterable
from typing import Any, NamedTuple

U32 = struct.Struct("=I")

Failures = dict[int, str]


class Kind(enum.IntEnum):
    UNTYPED = 0
    BOOLEAN = 1
    TINYINT = 2
    SMALLINT = 3
    INT = 4
    BIGINT = 5
    FLOAT = 6
    DOUBLE = 7
    DECIMAL = 8
    STRING = 9
    BYTES = 10
    DATE = 11
    TIME = 12
    TIMESTAMP = 13
    TIMESTAMP_LTZ = 14
    TIMESTAMP_TZ = 15
    INTERVAL_MONTHS = 16
    INTERVAL_SECONDS = 17
    ARRAY = 18
    MAP = 19
    ROW = 20
    VARIANT = 21


class SqlType(NamedTuple):
    """Lengths and precisions are left out: the daemon checks results against them."""

    kind: Kind
    fields: tuple[tuple[str, Any], ...] = ()


class Reader:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.position = 0
        self.has_unreadable = False

    def take(self, length: int) -> bytes:
        self.position += length
        return self.data[self.position - length : self.position]

    def byte(self) -> int:
        return self.take(1)[0]

    def u32(self) -> int:
        return int(U32.unpack(self.take(4))[0])

    def string(self) -> str:
        return self.take(self.u32()).decode(errors="surrogateescape")

    def numbers(self, code: str, count: int) -> list[Any]:
        numbers = array(code)
        numbers.frombytes(self.take(count * numbers.itemsize))
        return numbers.tolist()

    def type(self) -> SqlType:
        kind = Kind(self.byte())
        self.take(8)
        return SqlType(kind, tuple((self.string(), self.type()) for _ in range(self.u32())))

    def failures(self) -> Failures:
        return dict((self.u32(), self.string()) for _ in range(self.u32()))


class Writer(bytearray):
    def u32(self, number: int) -> None:
        self.extend(U32.pack(number))

    def string(self, text: str) -> None:
        encoded = text.encode(errors="backslashreplace")
        self.u32(len(encoded))
        self.extend(encoded)

    def strings(self, texts: list[str]) -> None:
        self.u32(len(texts))
        for text in texts:
            self.string(text)

    def numbers(self, code: str, numbers: Iterable[Any]) -> None:
        self.extend(array(code, numbers).tobytes())

    def failures(self, failures: Failures) -> None:
        self.u32(len(failures))
        for index, message in failures.items():
            self.u32(index)
            self.string(message)
