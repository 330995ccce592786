"""The model, and the weights that it starts from."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from .attention import windowed_attention

GATE_INPUTS = 32
NORM_EPSILON = 2.0**-23
ROTARY_BASE = 10000.0
SOFTCAP = 15.0
WINDOW_PATTERN = "SSSL"
NO_TARGET = -1


@dataclass(frozen=True)
class Shape:
    depth: int
    width: int
    head_size: int
    kv_heads: int
    context: int
    vocabulary: int

    def window(self, layer: int) -> int:
        short = WINDOW_PATTERN[layer % len(WINDOW_PATTERN)] == "S" and layer != self.depth - 1
        return self.context // 2 if short else self.context

    def matrices(self) -> dict[str, tuple[int, int]]:
        """Each is [outputs, inputs]. What follows a name's last dot is its role."""
        width, kv_width = self.width, self.kv_heads * self.head_size
        sizes = {"embedding": (self.vocabulary, width), "head": (self.vocabulary, width)}
        for layer in range(self.depth):
            block = {
                "query": (width, width),
                "key": (kv_width, width),
                "value": (kv_width, width),
                "output": (width, width),
                "up": (4 * width, width),
                "down": (width, 4 * width),
            }
            if layer % 2 == (self.depth - 1) % 2:
                block["value_embedding"] = (self.vocabulary, kv_width)
                block["gate"] = (self.kv_heads, GATE_INPUTS)
            sizes |= {f"{layer}.{name}": size for name, size in block.items()}
        return sizes


def role(name: str) -> str:
    return name.rpartition(".")[2]


def widened(x: Tensor) -> Tensor:
    return x.float() if x.dtype == torch.bfloat16 else x


def normalized(x: Tensor) -> Tensor:
    return functional.rms_norm(x, (x.shape[-1],), eps=NORM_EPSILON)


class Model:
    """`dtype` is that of the activations, the products and the embedding tables.

    With bfloat16 these are the casts that upstream gets from autocast. They are spelled out because
    autocast's lists differ between devices and versions.
    """

    def __init__(
        self, shape: Shape, device: str, dtype: torch.dtype, *, always_flex: bool = False
    ) -> None:
        self.shape = shape
        self.dtype = dtype
        master = torch.promote_types(dtype, torch.float32)
        sizes = shape.matrices() | {"residual_scale": (shape.depth,), "input_scale": (shape.depth,)}
        self.weights = {
            name: torch.nn.Parameter(
                torch.empty(size, device=device, dtype=dtype if "embedding" in name else master)
            )
            for name, size in sizes.items()
        }

        pairs = torch.arange(0, shape.head_size, 2, device=device, dtype=master)
        positions = torch.arange(shape.context, device=device, dtype=master)
        angles = torch.outer(positions, ROTARY_BASE ** (-pairs / shape.head_size))[:, None, :]
        self.cos, self.sin = angles.cos().to(dtype), angles.sin().to(dtype)

        grouped = shape.kv_heads * shape.head_size != shape.width
        by_window = {
            window: windowed_attention(
                window, shape.context, device, grouped=grouped, always_flex=always_flex
            )
            for window in {shape.window(layer) for layer in range(shape.depth)}
        }
        self.attentions = [by_window[shape.window(layer)] for layer in range(shape.depth)]

    def initialize(self, seed: int) -> None:
        """Writes in place, so that a compiled model serves every seed."""
        torch.manual_seed(seed)
        bound = math.sqrt(3 / self.shape.width)
        deviations = {"embedding": 1.0, "head": 0.001}
        constants = {"output": 0, "down": 0, "gate": 0, "residual_scale": 1, "input_scale": 0.1}
        for name, weight in self.weights.items():
            drawn = torch.empty(weight.shape, device=weight.device)
            if name in deviations:
                drawn.normal_(0, deviations[name])
            elif role(name) in constants:
                drawn.fill_(constants[role(name)])
            else:
                drawn.uniform_(-bound, bound)
            with torch.no_grad():
                weight.copy_(drawn)

    def losses(self, tokens: Tensor, targets: Tensor) -> Tensor:
        """Nats for each target, flattened; 0 for NO_TARGET."""
        weights = self.weights
        h = start = normalized(functional.embedding(tokens, weights["embedding"]))
        for layer in range(self.shape.depth):
            h = weights["residual_scale"][layer] * h + weights["input_scale"][layer] * start
            h = h + self._attend(layer, normalized(h), tokens)
            hidden = self._project(f"{layer}.up", normalized(h)).relu().square()
            h = h + self._project(f"{layer}.down", hidden)
        logits = widened(self._project("head", normalized(h)))
        logits = SOFTCAP * torch.tanh(logits / SOFTCAP)
        return functional.cross_entropy(
            logits.flatten(0, 1), targets.flatten(), ignore_index=NO_TARGET, reduction="none"
        )

    def _project(self, name: str, x: Tensor) -> Tensor:
        return functional.linear(x, self.weights[name].to(self.dtype))

    def _rotate(self, x: Tensor) -> Tensor:
        half = self.shape.head_size // 2
        a, b = x[..., :half], x[..., half:]
        return torch.cat([a * self.cos + b * self.sin, b * self.cos - a * self.sin], dim=-1)

    def _attend(self, layer: int, x: Tensor, tokens: Tensor) -> Tensor:
        by_head = (x.shape[0], x.shape[1], -1, self.shape.head_size)
        q = normalized(self._rotate(self._project(f"{layer}.query", x).view(by_head)))
        k = normalized(self._rotate(self._project(f"{layer}.key", x).view(by_head)))
        v = self._project(f"{layer}.value", x).view(by_head)
        if f"{layer}.gate" in self.weights:
            gate = 2 * torch.sigmoid(self._project(f"{layer}.gate", x[..., :GATE_INPUTS]))
            table = self.weights[f"{layer}.value_embedding"]
            v = v + gate.unsqueeze(-1) * functional.embedding(tokens, table).view(by_head)
        mixed = self.attentions[layer](q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2))
        return self._project(f"{layer}.output", mixed.transpose(1, 2).reshape(x.shape))
