class my_function:
    """The sum of squares. Each group has an object of its own."""

    def __init__(self) -> None:
        self.sum = 0

    def accumulate(self, number: int) -> None:
        self.sum += number * number

    def retract(self, number: int) -> None:
        self.sum -= number * number

    def merge(self, other: "my_function") -> None:
        self.sum += other.sum

    def value(self) -> int:
        return self.sum
