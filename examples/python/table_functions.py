"""A generator is a table function: any number of rows for each row."""

from collections.abc import Iterator
from typing import NamedTuple


class Part(NamedTuple):
    pos: int
    part: str


def split(text: str, separator: str) -> Iterator[Part]:
    if text:
        for pos, part in enumerate(text.split(separator) if separator else [text], start=1):
            yield Part(pos, part)
