"""The random numbers behind fixtures whose inputs the C++ tests make for themselves."""


class Draws:
    """A generator simple enough for those tests to repeat. It gives 24 bits at a time."""

    def __init__(self) -> None:
        self.state = 1

    def next(self) -> int:
        self.state = (1664525 * self.state + 1013904223) % 2**32
        return self.state >> 8
