from collections.abc import Iterator
from typing import NamedTuple


class Emitted(NamedTuple):
    n: int


def my_function(limit: int) -> Iterator[Emitted]:
    """A row for each number from 1 to the argument."""
    for n in range(1, limit + 1):
        yield Emitted(n)
