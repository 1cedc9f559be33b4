"""An aggregate whose `value` is a generator is a table aggregate: any number of rows for each group."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple


class Place(NamedTuple):
    rank: int
    val: int


class TopN:
    """It keeps every value, since a delete may promote any."""

    def __init__(self) -> None:
        self.values: list[int] = []
        self.n = 0

    def accumulate(self, value: int, n: int) -> None:
        self.values.append(value)
        self.n = n

    def retract(self, value: int, n: int) -> None:
        self.values.remove(value)

    def value(self) -> Iterator[Place]:
        for rank, value in enumerate(heapq.nlargest(self.n, self.values), start=1):
            yield Place(rank, value)
