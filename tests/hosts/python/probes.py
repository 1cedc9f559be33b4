"""Functions for the tests of the Python host."""

import asyncio
import collections
import functools
import os
import subprocess
import sys
import threading
import time as clock
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, TypedDict, TypeVar

T = TypeVar("T")


def same(value: T | None) -> T | None:
    return value


def class_of(value) -> str:
    return type(value).__name__


def typed(flag: bool, real: float, price: Decimal, raw: bytes, day: date, at: time, tags: set[str]) -> str:
    return repr((flag, real, price, raw, day, at, tags))


def tomorrow(moment: datetime) -> datetime:
    return moment + timedelta(days=1)


def which(value: int | str, suffix: str = "!", *more: float) -> str:
    return f"{value!r}{suffix}{list(more)}"


def or_else(value: str | None, fallback: str) -> str:
    return fallback if value is None else value


def cents(number: int) -> Annotated[Decimal, "DECIMAL(5, 2)"]:
    return Decimal(number) / 1000


def field(document: Annotated[Any, "VARIANT"], name: str) -> Annotated[Any, "VARIANT"]:
    return document[name]


@dataclass
class Point:
    x: Annotated[int, "INT"]
    label: str


class Summary(TypedDict):
    points: list[Point]
    count: int


def move(point: Point) -> Summary:
    return {"points": [Point(point.x + 1, point.label)], "count": 1}


@functools.lru_cache
def cached(number: int) -> int:
    return number * 2


otherwise = functools.partial(or_else, None)


def untyped(value):
    return value


def wrong(number: int) -> int:
    return {2: "two", 3: 2**70, 4: 1.5}.get(number, number)


def throws(number: int) -> int:
    try:
        return parse("two" if number == 2 else "1")
    except ValueError as error:
        raise RuntimeError("no luck") from error


def parse(text):
    return int(text)


def exits(number: int) -> int:
    return sys.exit(3) if number == 2 else number


def unusable(value: complex) -> int:
    return 0


class Counter:
    def open(self):
        self.count = 0
        print("counter opened")

    def __call__(self) -> int:
        self.count += 1
        return self.count

    def close(self):
        print("counter closed at", self.count)


class Greeter:
    """Greets by name."""

    def __init__(self, times: int, mark):
        self.mark = mark * times

    def open(self, options):
        self.greeting = options["greeting"]
        print("greeting with", self.greeting)

    def eval(self, name: str) -> str:
        return f"{self.greeting}, {name}{self.mark}"


class NoEval:
    pass


class CannotOpen:
    def open(self):
        raise OSError("no such model")

    def eval(self, number: int) -> int:
        return number


def noisy(number: int) -> int:
    print("\0\0\0\1 on stdout", number)
    print("on stderr", len(sys.stdin.read()) - 1, file=sys.stderr)
    os.write(1, b"raw\xff\n")
    return number


def fragile(key: int, fatal: int, how: str, times: int) -> int:
    """Dies or hangs on one id, or on all if that is 0, as often as the file has bytes less than `times`."""
    record = Path("attempts")
    if fatal in (key, 0) and (not record.exists() or record.stat().st_size < times):
        with record.open("a") as file:
            file.write("x")
        if how == "die":
            os._exit(7)
        print("hanging as", os.getpid(), "with", subprocess.Popen(["sleep", "1000"]).pid)
        clock.sleep(1000)
    return key * 10


def slow(number: int) -> int:
    clock.sleep(0.1)
    return number


def forking(number: int) -> int:
    if os.fork() == 0:
        sys.exit()
    os.wait()
    return number


def worker_of(number: int) -> int:
    return os.getpid()


def count(limit: int) -> Iterator[tuple[int, str]]:
    number = 0
    while number != limit:
        number += 1
        yield number, 3 if number == limit == 3 else f"n{number}"


def words(text: str) -> Iterator[str]:
    yield from text.split()


class Tally:
    """Ends its worker, once, when it meets the word "die"."""

    def __init__(self):
        self.counts = collections.Counter()

    def open(self, options):
        self.lock = threading.Lock()  # cannot be pickled

    def accumulate(self, word: str | None):
        with self.lock:
            self.counts["null" if word is None else word] += 1
        if word == "die" and not os.path.exists("died"):
            Path("died").touch()
            os._exit(7)
        if word == "bad":
            raise ValueError("a bad word")

    def value(self) -> str:
        counts = ", ".join(f"{word}={count}" for word, count in sorted(self.counts.items()))
        return f"{{{counts}}} {max(reversed(self.counts), key=len)}"


class Total:
    """In PyFlink's style."""

    def create_accumulator(self):
        return [0]

    def accumulate(self, accumulator, value: int):
        accumulator[0] += value

    def merge(self, accumulator, others):
        accumulator[0] += sum(other[0] for other in others)

    def get_value(self, accumulator) -> int:
        return accumulator[0]


class Crowd:
    """Ends its calls out of order, and gives "id/the most that were running so far"."""

    async def open(self):
        await asyncio.sleep(0)
        self.running = self.most = 0

    async def eval(self, key: int) -> str:
        self.running += 1
        self.most = max(self.most, self.running)
        text = f"{key}/{self.most}"
        await asyncio.sleep(0.04 - key % 4 * 0.01)
        self.running -= 1
        return text


attempts = collections.Counter()


async def flaky(key: int, failures: int) -> int:
    """Fails `failures` times for each id, and never answers if that is negative."""
    attempts[key] += 1
    if attempts[key] <= failures:
        raise RuntimeError(f"attempt {attempts[key]}")
    await asyncio.sleep(1000 if failures < 0 else 0)
    return attempts[key]


class Recovering:
    """Fails until `millis` have passed since its first call."""

    first = None

    async def eval(self, millis: int) -> int:
        self.first = self.first or clock.monotonic()
        if clock.monotonic() - self.first < millis / 1000:
            raise ConnectionError
        return millis


async def upto(limit: int) -> AsyncIterator[int]:
    for number in range(1, limit + 1):
        await asyncio.sleep(0)
        yield number
