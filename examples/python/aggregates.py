"""A class with `accumulate` is an aggregate. Each group has an object of its own, which is saved with the view."""

from __future__ import annotations


class WeightedAvg:
    def __init__(self) -> None:
        self.total = 0
        self.weight = 0

    def accumulate(self, value: int, weight: int) -> None:
        self.total += value * weight
        self.weight += weight

    def retract(self, value: int, weight: int) -> None:
        """Updates and deletes need this."""
        self.accumulate(value, -weight)

    def merge(self, other: WeightedAvg) -> None:
        """Optional. It lets several workers share a group."""
        self.total += other.total
        self.weight += other.weight

    def value(self) -> float | None:
        return self.total / self.weight if self.weight else None
