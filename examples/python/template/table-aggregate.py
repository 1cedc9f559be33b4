from collections.abc import Iterator
from typing import NamedTuple


class Emitted(NamedTuple):
    digit: int
    times: int


class my_function:
    """A histogram: a row for each last digit that occurs, with how often it does."""

    def __init__(self) -> None:
        self.counts = [0] * 10

    def accumulate(self, number: int) -> None:
        self.counts[abs(number) % 10] += 1

    def retract(self, number: int) -> None:
        self.counts[abs(number) % 10] -= 1

    def value(self) -> Iterator[Emitted]:
        for digit, times in enumerate(self.counts):
            if times:
                yield Emitted(digit, times)
