"""Replies of any length, in the shapes that are hardest to render as they arrive."""

import itertools
from collections.abc import Callable

TOKEN_LENGTH = 4  # characters


def sentence(n: int) -> str:
    return f"Sentence {n} has **bold words**, some `code` and enough plain ones to fill a line. "


def function(n: int) -> str:
    return (
        f'def step_{n}(x):\n    """Adds {n}."""\n    return x + {n} if x < 9 else None  # why\n\n'
    )


def row(n: int) -> str:
    return f"| {n} | *name {n}* | `{n * n}` | a few words |\n"


def section(n: int) -> str:
    return (
        f"## Section {n}\n\n{sentence(n) * 3}So $x_{{{n}}}^2$ is small.\n\n"
        f"$$\n\\sum_{{k=1}}^{{{n}}} \\frac{{1}}{{k^2}}\n$$\n\n- one\n- two\n\n"
        f"```python\n{function(n)}```\n\n| a | b | c | d |\n|-|-|-|-|\n{row(n) * 3}\n"
    )


SHAPES: dict[str, tuple[str, Callable[[int], str]]] = {
    "mixed": ("", section),
    "code": ("```python\n", function),
    "list": ("", lambda n: f"{n}. {sentence(n)}\n"),
    "table": ("| a | b | c | d |\n|-|-|-|-|\n", row),
    "paragraph": ("", sentence),
}


def long_reply(shape: str, length: int) -> list[str]:
    """At least `length` tokens."""
    text, part = SHAPES[shape]
    numbers = itertools.count(1)
    while len(text) < length * TOKEN_LENGTH:
        text += part(next(numbers))
    return [text[at : at + TOKEN_LENGTH] for at in range(0, len(text), TOKEN_LENGTH)]
