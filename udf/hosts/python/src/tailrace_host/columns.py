"""
Columns of Python values, to and from the wire.

A whole column is converted at once, by calls that loop in C. Only when that fails are its values looked at one by one,
to find the rows at fault.
"""

from __future__ import annotations

import collections
import dataclasses
import json
import typing
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from itertools import accumulate, chain, islice
from typing import Any, NamedTuple

from tailrace_host import signatures
from tailrace_host.errors import Refusal
from tailrace_host.wire import Kind, Reader, SqlType, Writer

EPOCH = datetime(1970, 1, 1)
UTC_EPOCH = EPOCH.replace(tzinfo=timezone.utc)
EPOCH_DAY = EPOCH.toordinal()


class Unreadable(NamedTuple):
    """Stands for an argument that Python cannot hold."""

    reason: str


def convert_all(reader: Reader, kind: Kind, convert: Callable[..., Any], *parts: Sequence[Any]) -> list[Any]:
    def careful(*values: Any) -> Any:
        try:
            return convert(*values)
        except Exception as error:
            reader.has_unreadable = True
            return Unreadable(f"Python cannot hold this {kind.name} argument: {error}")

    try:
        return list(map(convert, *parts))
    except Exception:
        return list(map(careful, *parts))


def passing_unreadable(make: Callable[..., Any]) -> Callable[..., Any]:
    """A container is unreadable if one of its items is."""

    def careful(*groups: Sequence[Any]) -> Any:
        unreadable = [item for item in chain(*groups) if isinstance(item, Unreadable)]
        return unreadable[0] if unreadable else make(*groups)

    return careful


def expect(values: Sequence[Any], *classes: type, but: tuple[type, ...] = ()) -> None:
    for found in set(map(type, values)):
        if not issubclass(found, classes) or issubclass(found, but):
            raise TypeError(f"it is of type {found.__name__}")


def pieces(whole: Sequence[Any], lengths: list[int]) -> list[Any]:
    ends = list(accumulate(lengths))
    return [whole[start:end] for start, end in zip(chain((0,), ends), ends)]


class Column:
    """Subclasses read and write the values that are not NULL."""

    def __init__(self, kind: Kind) -> None:
        self.kind = kind

    def read(self, reader: Reader, count: int) -> list[Any]:
        if not reader.byte():
            return self.read_set(reader, count)
        nulls = reader.take(count)
        values = iter(self.read_set(reader, nulls.count(0)))
        return [None if null else next(values) for null in nulls]

    def write(self, out: Writer, values: Sequence[Any]) -> None:
        present = [value for value in values if value is not None]
        out.append(len(present) < len(values))
        if len(present) < len(values):
            out.extend([value is None for value in values])
        self.write_set(out, present)

    def read_set(self, reader: Reader, count: int) -> list[Any]:
        return []

    def write_set(self, out: Writer, values: list[Any]) -> None:
        expect(values)

    def fault(self, values: Sequence[Any]) -> str | None:
        """Why these values cannot be written, if so."""
        try:
            self.write(Writer(), values)
        except Exception as error:
            return f"a result is not a valid {self.kind.name}: {error}"
        return None


class Numbers(Column):
    """Values that are one or more numbers on the wire. With no `join` and `split`, the one number is the value."""

    def __init__(
        self, kind: Kind, codes: str, join: Callable[..., Any] | None = None, split: Callable[[Any], Any] | None = None
    ) -> None:
        super().__init__(kind)
        self.codes, self.join, self.split = codes, join, split

    def read_set(self, reader: Reader, count: int) -> list[Any]:
        parts = [reader.numbers(code, count) for code in self.codes]
        return convert_all(reader, self.kind, self.join, *parts) if self.join else parts[0]

    def write_set(self, out: Writer, values: list[Any]) -> None:
        parts = zip(*map(self.split, values)) if self.split else [values]
        for code, part in zip(self.codes, parts):
            out.numbers(code, part)


class Bytes(Column):
    def read_set(self, reader: Reader, count: int) -> list[Any]:
        lengths = reader.numbers("I", count)
        return pieces(reader.take(sum(lengths)), lengths)

    def write_set(self, out: Writer, values: list[Any]) -> None:
        expect(values, bytes, bytearray)
        out.numbers("I", map(len, values))
        out.extend(b"".join(values))


class Texts(Bytes):
    """Values that are text on the wire. With no `parse` and `show`, the text is the value."""

    def __init__(
        self, kind: Kind, parse: Callable[[str], Any] | None = None, show: Callable[[Any], str] | None = None
    ) -> None:
        super().__init__(kind)
        self.parse, self.show = parse, show

    def read_set(self, reader: Reader, count: int) -> list[Any]:
        texts = convert_all(reader, self.kind, bytes.decode, super().read_set(reader, count))
        return convert_all(reader, self.kind, self.parse, texts) if self.parse else texts

    def write_set(self, out: Writer, values: list[Any]) -> None:
        texts = list(map(self.show, values)) if self.show else values
        expect(texts, str)
        super().write_set(out, list(map(str.encode, texts)))


class Arrays(Column):
    def __init__(self, element: Column, container: Callable[[list[Any]], Any]) -> None:
        super().__init__(Kind.ARRAY)
        self.element, self.container = element, container

    def read_set(self, reader: Reader, count: int) -> list[Any]:
        lengths = reader.numbers("I", count)
        lists = pieces(self.element.read(reader, sum(lengths)), lengths)
        make = passing_unreadable(self.container) if reader.has_unreadable else self.container
        return lists if make is list else convert_all(reader, self.kind, make, lists)

    def write_set(self, out: Writer, values: list[Any]) -> None:
        expect(values, Collection, but=(str, bytes, Mapping))
        out.numbers("I", map(len, values))
        self.element.write(out, list(chain.from_iterable(values)))


class Maps(Column):
    def __init__(self, key: Column, value: Column) -> None:
        super().__init__(Kind.MAP)
        self.key, self.value = key, value

    def read_set(self, reader: Reader, count: int) -> list[Any]:
        def make(keys: list[Any], values: list[Any]) -> dict[Any, Any]:
            return dict(zip(keys, values))

        lengths = reader.numbers("I", count)
        parts = [pieces(column.read(reader, sum(lengths)), lengths) for column in (self.key, self.value)]
        return convert_all(reader, self.kind, passing_unreadable(make) if reader.has_unreadable else make, *parts)

    def write_set(self, out: Writer, values: list[Any]) -> None:
        expect(values, Mapping)
        out.numbers("I", map(len, values))
        self.key.write(out, [key for mapping in values for key in mapping])
        self.value.write(out, [value for mapping in values for value in mapping.values()])


class Rows(Column):
    def __init__(self, names: list[str], fields: list[Column], record: type | None) -> None:
        super().__init__(Kind.ROW)
        self.names, self.fields, self.record = names, fields, record

    def read_set(self, reader: Reader, count: int) -> list[Any]:
        def fill(values: Sequence[Any]) -> Any:
            return record(**dict(zip(keywords, values)))

        if self.record is None:
            self.record = collections.namedtuple("Row", self.names, rename=True)  # type: ignore[misc]
        record = self.record
        keywords = getattr(record, "_fields", self.names)
        rows = list(zip(*(field.read(reader, count) for field in self.fields))) if self.fields else [()] * count
        return convert_all(reader, self.kind, passing_unreadable(fill) if reader.has_unreadable else fill, rows)

    def write_set(self, out: Writer, values: list[Any]) -> None:
        width = len(self.fields)
        rows = [row if type(row) is tuple and len(row) == width else self.as_tuple(row) for row in values]
        for field, column in zip(self.fields, zip(*rows) if rows else [()] * width):
            field.write(out, column)

    def as_tuple(self, row: Any) -> Sequence[Any]:
        if isinstance(row, (tuple, list)):
            if len(row) != len(self.names):
                raise Refusal(f"it has {len(row)} fields, not {len(self.names)}")
            return row
        if isinstance(row, Mapping):
            unknown = list(islice((key for key in row if key not in self.names), 1))
            if unknown:
                raise Refusal(f"it has no field {unknown[0]!r}")
            return [row.get(name) for name in self.names]
        return [getattr(row, name) for name in self.names]


class EmittedRows(Rows):
    """A row of one field may be emitted as that field's value, and a row of NULLs as None."""

    def write(self, out: Writer, values: Sequence[Any]) -> None:
        self.write_set(out, list(values))

    def as_tuple(self, row: Any) -> Sequence[Any]:
        if row is None:
            return [None] * len(self.names)
        if len(self.names) == 1 and not isinstance(row, tuple) and not self.is_record(row):
            return [row]
        return super().as_tuple(row)

    def is_record(self, row: Any) -> bool:
        if isinstance(row, Mapping):
            return self.fields[0].kind not in (Kind.MAP, Kind.VARIANT)
        return dataclasses.is_dataclass(row)


def split_boolean(value: Any) -> tuple[bool]:
    if not isinstance(value, bool):
        expect([value])
    return (value,)


def split_date(value: Any) -> tuple[int]:
    if type(value) is not date:
        expect([value], date, but=(datetime,))
    return (value.toordinal() - EPOCH_DAY,)


def join_time(nanos: int) -> time:
    seconds, micros = divmod(nanos // 1000, 1_000_000)
    return time(seconds // 3600, seconds // 60 % 60, seconds % 60, micros)


def split_time(value: Any) -> tuple[int]:
    if not isinstance(value, time):
        expect([value])
    return (((value.hour * 60 + value.minute) * 60 + value.second) * 1_000_000_000 + value.microsecond * 1000,)


def join_interval(seconds: int, nanos: int) -> timedelta:
    return timedelta(0, seconds, nanos // 1000)


def split_interval(value: Any) -> tuple[int, int]:
    if not isinstance(value, timedelta):
        expect([value])
    return value.days * 86400 + value.seconds, value.microseconds * 1000


def join_timestamp(seconds: int, nanos: int) -> datetime:
    return EPOCH + join_interval(seconds, nanos)


def join_instant(seconds: int, nanos: int) -> datetime:
    return UTC_EPOCH + join_interval(seconds, nanos)


def join_zoned(seconds: int, nanos: int, offset: int) -> datetime:
    return join_instant(seconds, nanos).astimezone(timezone(timedelta(seconds=offset)))


def offset_of(value: Any) -> timedelta | None:
    if not isinstance(value, datetime):
        expect([value])
    offset: timedelta | None = value.utcoffset()
    return offset


def split_timestamp(value: Any) -> tuple[int, int]:
    if offset_of(value) is not None:
        raise Refusal("it has a time zone; declare the result as TIMESTAMP_LTZ")
    return split_interval(value - EPOCH)


def split_zoned(value: Any) -> tuple[int, int, int]:
    offset = offset_of(value)
    if offset is None:
        raise Refusal("it has no time zone")
    return (*split_interval(value - UTC_EPOCH), int(offset.total_seconds()))


def show_decimal(value: Any) -> str:
    if not isinstance(value, (Decimal, int, float)) or isinstance(value, bool):
        expect([value])
    if not Decimal(value).is_finite():
        raise Refusal(f"it is {value}")
    return str(value)


def show_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))


PLAIN_COLUMNS = {
    column.kind: column
    for column in [
        Column(Kind.UNTYPED),
        Numbers(Kind.BOOLEAN, "q", bool, split_boolean),
        *(Numbers(kind, "q") for kind in (Kind.TINYINT, Kind.SMALLINT, Kind.INT, Kind.BIGINT, Kind.INTERVAL_MONTHS)),
        *(Numbers(kind, "d") for kind in (Kind.FLOAT, Kind.DOUBLE)),
        Texts(Kind.DECIMAL, Decimal, show_decimal),
        Texts(Kind.STRING),
        Bytes(Kind.BYTES),
        Numbers(Kind.DATE, "q", lambda days: date.fromordinal(days + EPOCH_DAY), split_date),
        Numbers(Kind.TIME, "q", join_time, split_time),
        Numbers(Kind.TIMESTAMP, "qI", join_timestamp, split_timestamp),
        Numbers(Kind.TIMESTAMP_LTZ, "qI", join_instant, split_zoned),
        Numbers(Kind.TIMESTAMP_TZ, "qIi", join_zoned, split_zoned),
        Numbers(Kind.INTERVAL_SECONDS, "qI", join_interval, split_interval),
        Texts(Kind.VARIANT, json.loads, show_json),
    ]
}


def column_for(sql_type: SqlType, annotation: Any = Any) -> Column:
    """The annotation picks the class of a container that is read."""
    if sql_type.kind in PLAIN_COLUMNS:
        return PLAIN_COLUMNS[sql_type.kind]
    annotation = signatures.bare(annotation)
    origin = typing.get_origin(annotation) or annotation
    record = signatures.record_fields(annotation)
    inner = list(record.values()) if record else [*typing.get_args(annotation)]
    inner += [Any] * len(sql_type.fields)
    fields = [column_for(field, hint) for (_, field), hint in zip(sql_type.fields, inner)]
    if sql_type.kind == Kind.ARRAY:
        return Arrays(fields[0], origin if origin in (tuple, set, frozenset) else list)
    if sql_type.kind == Kind.MAP:
        return Maps(*fields)
    return Rows([name for name, _ in sql_type.fields], fields, annotation if record else None)


def emitted_column_for(row: SqlType) -> Column:
    return EmittedRows([name for name, _ in row.fields], [column_for(field) for _, field in row.fields], None)
