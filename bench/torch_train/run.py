"""The training loop and its evaluation."""

from __future__ import annotations

import gc
import math
import resource
import sys
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from .model import NO_TARGET, Model, Shape
from .optimizer import Optimizer, Schedule
from .rows import Rows

HEAD_SIZE = 128
WIDTH_PER_LAYER = 64


@dataclass(frozen=True)
class Outcome:
    val_bpb: float | None
    last_loss: float
    step_seconds: list[float]
    first_step_ended: float  # by time.perf_counter
    peak_mib: float


class Trainer:
    def __init__(
        self, rows: Rows, depth: int, micro_rows: int, device: str, attention: str, compiled: bool
    ) -> None:
        heads = math.ceil(depth * WIDTH_PER_LAYER / HEAD_SIZE)
        shape = Shape(
            depth, heads * HEAD_SIZE, HEAD_SIZE, heads, rows.context, len(rows.token_bytes)
        )
        dtype = torch.bfloat16 if device == "cuda" else torch.float32
        self.rows = rows
        self.micro_rows = micro_rows
        self.device = device
        self.model = Model(shape, device, dtype, always_flex=attention == "flex")
        self.optimizer = Optimizer(self.model, compiled=compiled)
        self.kernels = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
        if device == "cuda" and attention == "cudnn":
            self.kernels.insert(0, SDPBackend.CUDNN_ATTENTION)
        self.losses = self.model.losses
        if compiled:
            self.losses = torch.compile(self.model.losses, dynamic=False)
        elif device == "cuda":
            # Uncompiled, flex_attention writes out every score.
            self.model.attentions = [
                torch.compile(attend, dynamic=False) for attend in self.model.attentions
            ]

    def run(self, seed: int, steps: int, step_rows: int) -> Outcome:
        self.model.initialize(seed)
        self.optimizer.reset()
        seconds = []
        with sdpa_kernel(self.kernels, set_priority=True):
            for step in range(steps):
                began = time.perf_counter()
                rows = self.rows.train[step * step_rows : (step + 1) * step_rows]
                loss = self._step(rows, Schedule.at(step, step / steps))
                seconds.append(time.perf_counter() - began)
                if not math.isfinite(loss):
                    sys.exit(f"seed {seed}: the loss is {loss} at step {step}")
                if step == 0:
                    first_step_ended = time.perf_counter()
                    gc.freeze()  # or collections would walk all that the compiler left behind
            val_bpb = self._bits_per_byte() if len(self.rows.validation) else None
        gc.unfreeze()
        return Outcome(val_bpb, loss, seconds, first_step_ended, self._peak_mib())

    def _step(self, rows: npt.NDArray[Any], schedule: Schedule) -> float:
        total = torch.zeros((), device=self.device)
        for first in range(0, len(rows), self.micro_rows):
            losses = self._losses_of(rows[first : first + self.micro_rows])
            loss = losses.mean() * (self.micro_rows / len(rows))
            loss.backward()
            total += loss.detach()
        self.optimizer.step(schedule)
        return float(total.item())  # which waits for the device

    def _losses_of(self, rows: npt.NDArray[Any]) -> Tensor:
        """A short batch is padded, so that there is one shape to compile."""
        batch = np.zeros((2, self.micro_rows, self.rows.context), dtype=np.int64)
        batch[0, : len(rows)] = rows[:, :-1]
        batch[1, : len(rows)] = rows[:, 1:]
        batch[1, len(rows) :] = NO_TARGET
        tokens, targets = (torch.from_numpy(half) for half in batch)
        if self.device == "cuda":
            tokens = tokens.pin_memory().cuda(non_blocking=True)
            targets = targets.pin_memory().cuda(non_blocking=True)
        return self.losses(tokens, targets)

    def _bits_per_byte(self) -> float:
        nats = size = 0.0
        for first in range(0, len(self.rows.validation), self.micro_rows):
            rows = self.rows.validation[first : first + self.micro_rows]
            sizes = self.rows.token_bytes[rows[:, 1:].astype(np.int64).ravel()]
            # Gradients stay on: under no_grad the model would be compiled a second time.
            losses = self._losses_of(rows).detach().cpu().numpy()[: len(sizes)]
            nats += float(losses[sizes > 0].sum(dtype=np.float64))
            size += float(sizes.sum(dtype=np.float64))
        return nats / (math.log(2) * size)

    def _peak_mib(self) -> float:
        if self.device == "cuda":
            return float(torch.cuda.max_memory_allocated()) / 2**20
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
