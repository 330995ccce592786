"""Writes tests/train/exchange/logits/: every logit of a few random models, from numpy in float64.

The maths follows train.py of karpathy/autoresearch, run.c of karpathy/llama2.c and the forward
kernels of maderix/ANE. tests/train/exchange/random_model.cpp makes the same weights and tokens.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import numpy.typing as npt
from draws import Draws

LOGITS = Path(__file__).parents[1] / "train" / "exchange" / "logits"
LENGTH = 80  # more than a page
VOCABULARY = 24
WIDTH = 64
HIDDEN = 96
GATE_CHANNELS = 32
Array = npt.NDArray[np.float64]


@dataclass(frozen=True)
class Shape:
    windows: tuple[int, ...]  # one a layer
    heads: int
    kv_heads: int
    head_size: int
    rope_base: float = 10000
    residual_scale: float = 1
    tied_head: bool = False
    tiled_heads: bool = False


def drawn_matrix(draws: Draws, rows: int, columns: int) -> Array:
    """Of 11 bits each, which float16 holds exactly."""
    values = np.array([draws.next() >> 13 for _ in range(rows * columns)])
    return (values.reshape(rows, columns) / 2048 - 0.5) / 2


def tokens() -> list[int]:
    draws = Draws()
    return [draws.next() % VOCABULARY for _ in range(LENGTH)]


def norm(u: Array, epsilon: float = 2**-23) -> Array:
    return u / np.sqrt((u * u).mean(-1, keepdims=True) + epsilon)


def sigmoid(u: Array) -> Array:
    return 1 / (1 + np.exp(-u))


def project(draws: Draws, shape: Shape, u: Array) -> list[Array]:
    """q, k and v, each [position, head, channel]."""
    return [
        (u @ drawn_matrix(draws, heads * shape.head_size, WIDTH).T).reshape(LENGTH, heads, -1)
        for heads in (shape.heads, shape.kv_heads, shape.kv_heads)
    ]


def turns(shape: Shape) -> tuple[Array, Array]:
    pairs = shape.head_size // 2
    frequencies = shape.rope_base ** (-np.arange(pairs) / pairs) if shape.rope_base else [0] * pairs
    angles = np.outer(np.arange(LENGTH), frequencies)[:, None, :]
    return np.cos(angles), np.sin(angles)


def attend(shape: Shape, window: int, q: Array, k: Array, v: Array) -> Array:
    heads = np.arange(shape.heads)
    source = heads % shape.kv_heads if shape.tiled_heads else heads * shape.kv_heads // shape.heads
    scores = np.einsum("ihc,jhc->hij", q, k[:, source]) / np.sqrt(shape.head_size)
    distance = np.subtract.outer(np.arange(LENGTH), np.arange(LENGTH))
    weights = np.exp(scores) * ((distance >= 0) & (distance <= window))
    weights /= weights.sum(-1, keepdims=True)
    return np.einsum("hij,jhc->ihc", weights, v[:, source]).reshape(LENGTH, -1)


def autoresearch(shape: Shape) -> Array:
    def rotate(u: Array) -> Array:
        a, b = np.split(u, 2, axis=-1)
        return np.concatenate([a * cos + b * sin, b * cos - a * sin], axis=-1)

    draws, layers = Draws(), len(shape.windows)
    cos, sin = turns(shape)
    h = h0 = norm(drawn_matrix(draws, VOCABULARY, WIDTH)[tokens()])
    head = drawn_matrix(draws, VOCABULARY, WIDTH)
    for layer, window in enumerate(shape.windows):
        h = (1 - layer / 8) * h + (layer - 0.5) * h0
        u = norm(h)
        q, k, v = project(draws, shape, u)
        output = drawn_matrix(draws, WIDTH, shape.heads * shape.head_size)
        up, down = drawn_matrix(draws, HIDDEN, WIDTH), drawn_matrix(draws, WIDTH, HIDDEN)
        if layer % 2 == (layers - 1) % 2:
            table = drawn_matrix(draws, VOCABULARY, shape.kv_heads * shape.head_size)
            gate_weights = drawn_matrix(draws, shape.kv_heads, GATE_CHANNELS)
            gate = 2 * sigmoid(u[:, :GATE_CHANNELS] @ gate_weights.T)
            v = v + gate[:, :, None] * table[tokens()].reshape(v.shape)
        h = h + attend(shape, window, norm(rotate(q)), norm(rotate(k)), v) @ output.T
        h = h + np.maximum(norm(h) @ up.T, 0) ** 2 @ down.T
    return 15 * np.tanh(norm(h) @ head.T / 15)


def llama(shape: Shape) -> Array:
    def rotate(u: Array) -> Array:
        a, b = u[..., 0::2], u[..., 1::2]
        return np.stack([a * cos - b * sin, a * sin + b * cos], axis=-1).reshape(u.shape)

    def gained_norm(u: Array) -> Array:
        return norm(u, 1e-5) * (1 + drawn_matrix(draws, 1, WIDTH))

    draws = Draws()
    cos, sin = turns(shape)
    embedding = drawn_matrix(draws, VOCABULARY, WIDTH)
    head = embedding if shape.tied_head else drawn_matrix(draws, VOCABULARY, WIDTH)
    h = embedding[tokens()]
    for window in shape.windows:
        q, k, v = project(draws, shape, gained_norm(h))
        mixed = attend(shape, window, rotate(q), rotate(k), v)
        h = h + shape.residual_scale * mixed @ drawn_matrix(draws, WIDTH, mixed.shape[1]).T
        u = gained_norm(h)
        gate = u @ drawn_matrix(draws, HIDDEN, WIDTH).T
        up = u @ drawn_matrix(draws, HIDDEN, WIDTH).T
        down = drawn_matrix(draws, WIDTH, HIDDEN)
        h = h + shape.residual_scale * (gate * sigmoid(gate) * up) @ down.T
    return gained_norm(h) @ head.T


def main() -> None:
    scaled = Shape((LENGTH, LENGTH), 4, 2, 16, residual_scale=0.5)
    models = {
        "autoresearch_32": autoresearch(Shape((5, 40, LENGTH), 4, 2, 32)),
        "autoresearch_64": autoresearch(Shape((LENGTH, LENGTH), 2, 1, 64, rope_base=500)),
        "autoresearch_128": autoresearch(Shape((17, LENGTH), 2, 2, 128)),
        "llama": llama(scaled),
        "llama_window": llama(replace(scaled, windows=(9, 9), rope_base=500)),
        "ane_static": llama(Shape((LENGTH, LENGTH), 2, 2, 32, rope_base=0, tied_head=True)),
        "ane_dynamic": llama(replace(scaled, heads=6, tied_head=True, tiled_heads=True)),
    }
    LOGITS.mkdir(exist_ok=True)
    for name, logits in models.items():
        logits.astype("<f4").tofile(LOGITS / f"{name}.f32")


if __name__ == "__main__":
    main()
