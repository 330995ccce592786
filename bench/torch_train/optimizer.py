"""Muon for the blocks' matrices, AdamW for the rest, and their schedules."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from .model import Model, role, widened

POLAR_EXPRESS = (
    (8.156554524902461, -22.48329292557795, 15.878769915207462),
    (4.042929935166739, -2.808917465908714, 0.5000178451051316),
    (3.8916678022926607, -2.772484153217685, 0.5060648178503393),
    (3.285753657755655, -2.3681294933425376, 0.46449024233003106),
    (2.3465413258596377, -1.7097828382687081, 0.42323551169305323),
)
MUON_RATE = 0.04
SECOND_BETA = 0.95


@dataclass(frozen=True)
class Schedule:
    rate_factor: float
    momentum: float
    weight_decay: float

    @staticmethod
    def at(step: int, progress: float, peak: float = 1.0) -> Schedule:
        return Schedule(
            rate_factor=peak * min(1.0, 2 * (1 - progress)),
            momentum=0.85 + 0.1 * min(step / 300, 1.0),
            weight_decay=0.2 * (1 - progress),
        )


# What changes with the step comes in the tensor `numbers`, or each step would be compiled anew.
def adam_update(
    weight: Tensor, gradient: Tensor, mean: Tensor, square: Tensor, numbers: Tensor
) -> None:
    rate, beta, mean_bias, square_bias = numbers.unbind()
    gradient = widened(gradient)
    new_mean = beta * widened(mean) + (1 - beta) * gradient
    new_square = SECOND_BETA * widened(square) + (1 - SECOND_BETA) * gradient.square()
    change = rate * (new_mean / mean_bias) / ((new_square / square_bias).sqrt() + 1e-10)
    weight.copy_(widened(weight) - change)
    mean.copy_(new_mean)
    square.copy_(new_square)


def frobenius(matrices: Tensor) -> Tensor:
    return torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True)


def orthogonalized(x: Tensor) -> Tensor:
    tall = x.shape[1] > x.shape[2]
    x = x / (1.02 * frobenius(x) + 1e-6)
    for a, b, e in POLAR_EXPRESS:
        gram = x.mT @ x if tall else x @ x.mT
        polynomial = b * gram + e * (gram @ gram)
        x = a * x + (x @ polynomial if tall else polynomial @ x)
    return x


def muon_update(
    weights: Tensor,
    gradients: Tensor,
    momenta: Tensor,
    squares: Tensor,
    numbers: Tensor,
    dtype: torch.dtype,
) -> None:
    rate, momentum, decay = numbers.unbind()
    momenta.copy_(momentum * momenta + (1 - momentum) * gradients)
    x = widened(orthogonalized(((1 - momentum) * gradients + momentum * momenta).to(dtype)))
    mean_square = x.square().mean(dim=2 if x.shape[1] >= x.shape[2] else 1, keepdim=True)
    squares.copy_(SECOND_BETA * squares + (1 - SECOND_BETA) * mean_square)
    y = x * squares.clamp_min(1e-10).rsqrt()
    y = y * (frobenius(x) / frobenius(y).clamp_min(1e-10))
    weights.sub_(rate * (y + decay * weights * (y * weights >= 0)))


class Optimizer:
    def __init__(self, model: Model, *, compiled: bool) -> None:
        self.weights = model.weights
        self.dtype = model.dtype
        self.adam = torch.compile(adam_update, dynamic=False) if compiled else adam_update
        self.muon = torch.compile(muon_update, dynamic=False) if compiled else muon_update
        by_width = math.sqrt(768 / model.shape.width)
        self.rates_and_betas = {
            "head": (0.004 * by_width, 0.8),
            "embedding": (0.6 * by_width, 0.8),
            "value_embedding": (0.6 * by_width, 0.8),
            "residual_scale": (0.005, 0.8),
            "input_scale": (0.5, 0.96),
        }
        self.reset()

    def reset(self) -> None:
        self.steps = 0
        self.moments = {}
        self.stacks: dict[tuple[int, int], list[Tensor]] = {}
        for name, weight in self.weights.items():
            if role(name) in self.rates_and_betas:
                self.moments[name] = (torch.zeros_like(weight), torch.zeros_like(weight))
            else:
                self.stacks.setdefault(tuple(weight.shape), []).append(weight)
        self.stack_moments = {
            (rows, columns): (
                stack[0].new_zeros(len(stack), rows, columns),
                stack[0].new_zeros(len(stack), *((rows, 1) if rows >= columns else (1, columns))),
            )
            for (rows, columns), stack in self.stacks.items()
        }

    def step(self, schedule: Schedule) -> None:
        """Uses up the gradients."""
        self.steps += 1
        with torch.no_grad():
            for name, moments in self.moments.items():
                weight = self.weights[name]
                rate, beta = self.rates_and_betas[role(name)]
                biases = (1 - beta**self.steps, 1 - SECOND_BETA**self.steps)
                numbers = self._numbers(rate * schedule.rate_factor, beta, *biases)
                self.adam(weight, weight.grad, *moments, numbers)
            for (rows, columns), stack in self.stacks.items():
                rate = MUON_RATE * schedule.rate_factor * math.sqrt(max(1, rows / columns))
                numbers = self._numbers(rate, schedule.momentum, schedule.weight_decay)
                weights = torch.stack(stack)
                gradients = torch.stack([weight.grad for weight in stack])
                moments = self.stack_moments[rows, columns]
                self.muon(weights, gradients, *moments, numbers, self.dtype)
                torch._foreach_copy_(stack, list(weights.unbind()))
        for weight in self.weights.values():
            weight.grad = None

    def _numbers(self, *values: float) -> Tensor:
        head = self.weights["head"]
        return torch.tensor(values, dtype=head.dtype).to(head.device, non_blocking=True)
