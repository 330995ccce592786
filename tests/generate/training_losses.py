"""Writes tests/train/run/losses.json: 20 steps of each recipe in PyTorch, in float32.

It also prints how far other number formats move them, which is what a tolerance must allow for.
"""

import json
import math
import sys
from collections.abc import Iterable
from pathlib import Path

import torch
from draws import Draws
from torch import Tensor
from torch.nn import functional

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "bench"))

from torch_train.model import Model, Shape, widened  # noqa: E402
from torch_train.optimizer import Optimizer, Schedule  # noqa: E402

STEPS = 20
ROWS = 4
CONTEXT = 96
VOCABULARY = 256
SPREAD = 0.125

Curves = dict[str, list[float]]


def drawn_matrix(draws: Draws, rows: int, columns: int, spread: float) -> Tensor:
    values = [(draws.next() / 2**24 - 0.5) * spread for _ in range(rows * columns)]
    return torch.tensor(values, dtype=torch.float64).view(rows, columns)


def drawn_rows(draws: Draws) -> Tensor:
    """Three tokens in four follow from the one before, so there is something to learn."""
    rows = []
    for _ in range(ROWS):
        row = [draws.next() % VOCABULARY]
        for _ in range(CONTEXT):
            n = draws.next()
            row.append((n if (n >> 12) % 4 == 0 else 5 * row[-1] + 1) % VOCABULARY)
        rows.append(row)
    return torch.tensor(rows)


def record(curves: Curves, loss: Tensor, weights: Iterable[Tensor]) -> None:
    loss.backward()
    norm = math.sqrt(sum(weight.grad.double().square().sum().item() for weight in weights))
    curves.setdefault("losses", []).append(round(loss.item(), 6))
    curves.setdefault("gradient_norms", []).append(round(norm, 6))


def drawn_model(shape: Shape, dtype: torch.dtype, draws: Draws, spread: float) -> Model:
    model = Model(shape, "cpu", dtype)
    model.initialize(seed=0)
    with torch.no_grad():
        for name, size in shape.matrices().items():
            model.weights[name].copy_(drawn_matrix(draws, *size, spread))
    return model


def train(model: Model, batches: Iterable[tuple[Tensor, Schedule]]) -> Curves:
    optimizer = Optimizer(model, compiled=False)
    curves: Curves = {}
    for rows, schedule in batches:
        record(curves, model.losses(rows[:, :-1], rows[:, 1:]).mean(), model.weights.values())
        optimizer.step(schedule)
    return curves


def check_against_upstream() -> None:
    """The expected figures came from autoresearch's own classes, in float32."""
    draws = Draws()
    shape = Shape(depth=4, width=64, head_size=32, kv_heads=2, context=8, vocabulary=64)
    model = drawn_model(shape, torch.float32, draws, spread=0.5)
    rows = torch.tensor([draws.next() % 64 for _ in range(36)]).view(4, 9)
    curves = train(model, ((rows, Schedule.at(step, progress=0)) for step in range(4)))
    expected = {
        "losses": [4.439522, 2.69912, 0.93588, 0.31665],
        "gradient_norms": [4.840506, 3.0963, 1.3830, 0.5387],
    }
    torch.testing.assert_close(curves, expected, rtol=0, atol=1e-4)


def autoresearch(dtype: torch.dtype) -> Curves:
    draws = Draws()
    shape = Shape(4, width=128, head_size=32, kv_heads=2, context=CONTEXT, vocabulary=VOCABULARY)
    model = drawn_model(shape, dtype, draws, SPREAD)
    schedules = (Schedule.at(step, step / STEPS, peak=0.25) for step in range(STEPS))
    return train(model, ((drawn_rows(draws), schedule) for schedule in schedules))


class Llama:
    """Llama 2 with a tied head. `dtype` is that of the products only, as under autocast."""

    DEPTH, WIDTH, HEAD_SIZE, HIDDEN = 2, 128, 64, 320

    def __init__(self, dtype: torch.dtype, draws: Draws) -> None:
        self.dtype = dtype
        master = torch.promote_types(dtype, torch.float32)
        width, hidden = self.WIDTH, self.HIDDEN
        block = [(width, width)] * 4 + [(hidden, width)] * 2 + [(width, hidden)]
        self.matrices = [
            drawn_matrix(draws, *size, SPREAD).to(master).requires_grad_()
            for size in [(VOCABULARY, width), *block * self.DEPTH]
        ]
        self.gains = [
            torch.ones(width, dtype=master, requires_grad=True) for _ in range(2 * self.DEPTH + 1)
        ]
        pairs = torch.arange(0, self.HEAD_SIZE, 2, dtype=master)
        angles = torch.outer(torch.arange(CONTEXT), 10000 ** (-pairs / self.HEAD_SIZE))
        self.turns = torch.polar(torch.ones_like(angles), angles)

    def loss(self, rows: Tensor) -> Tensor:
        matrices, gains = iter(self.matrices), iter(self.gains)

        def normalized(x: Tensor) -> Tensor:
            return functional.rms_norm(x, (self.WIDTH,), next(gains), eps=1e-5).to(self.dtype)

        def project(x: Tensor) -> Tensor:
            return functional.linear(x, next(matrices).to(self.dtype))

        def rotated(x: Tensor) -> Tensor:
            neighbours = torch.view_as_complex(widened(x).unflatten(-1, (-1, 2)))
            return torch.view_as_real(neighbours * self.turns).flatten(-2).to(self.dtype)

        embedding = next(matrices)
        h = functional.embedding(rows[:, :-1], embedding)
        for _ in range(self.DEPTH):
            x = normalized(h)
            q, k, v = (
                project(x).unflatten(-1, (-1, self.HEAD_SIZE)).transpose(1, 2) for _ in "qkv"
            )
            mixed = functional.scaled_dot_product_attention(
                rotated(q), rotated(k), v, is_causal=True
            )
            h = h + project(mixed.transpose(1, 2).flatten(-2))
            x = normalized(h)
            h = h + project(functional.silu(project(x)) * project(x))
        logits = widened(functional.linear(normalized(h), embedding.to(self.dtype)))
        return functional.cross_entropy(logits.flatten(0, 1), rows[:, 1:].flatten())


def stories110m(dtype: torch.dtype) -> Curves:
    peak, warmup = 3e-3, 5
    draws = Draws()
    model = Llama(dtype, draws)
    weights = model.matrices + model.gains
    groups = [{"params": model.matrices}, {"params": model.gains, "weight_decay": 0.0}]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.95), eps=1e-8, weight_decay=0.1)
    curves: Curves = {}
    for step in range(STEPS):
        cosine = 0.5 * (1 + math.cos(math.pi * (step - warmup) / (STEPS - warmup)))
        for group in optimizer.param_groups:
            group["lr"] = peak * ((step + 1) / warmup if step < warmup else 0.1 + 0.9 * cosine)
        record(curves, model.loss(drawn_rows(draws)), weights)
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        optimizer.zero_grad()
    return curves


def main() -> None:
    torch.set_num_threads(1)
    check_against_upstream()
    results = {}
    for recipe in (autoresearch, stories110m):
        results[recipe.__name__] = curves = recipe(torch.float32)
        for dtype in (torch.float64, torch.bfloat16):
            for name, values in recipe(dtype).items():
                pairs = list(zip(values, curves[name], strict=True))
                moved = max(abs(other - ours) for other, ours in pairs)
                share = max(abs(other / ours - 1) for other, ours in pairs)
                print(f"{recipe.__name__}: {dtype} moves {name} by {moved:.1e} ({share:.4%})")
    (ROOT / "tests/train/run/losses.json").write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
