"""Scalar functions: one value for each row. A NULL argument gives NULL, unless its annotation says `| None`."""

from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


def add_one(number: int) -> int:
    return number + 1


def format_value(value: object, pattern: str) -> str:
    return pattern % (value,)


def map_keys(mapping: dict[K, V]) -> list[K]:
    return list(mapping)
