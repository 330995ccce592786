"""Rows of context + 1 tokens to train and validate on."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

VOCABULARY = 8192


@dataclass(frozen=True)
class Rows:
    train: npt.NDArray[Any]
    validation: npt.NDArray[Any]
    token_bytes: npt.NDArray[Any]  # 0 for a special token, which val_bpb leaves out

    @staticmethod
    def read(folder: Path) -> Rows:
        """What `hearth train --dump-rows` wrote."""
        return Rows(
            np.load(folder / "train.npy", mmap_mode="r"),
            np.load(folder / "validation.npy", mmap_mode="r"),
            np.load(folder / "token_bytes.npy").ravel(),
        )

    @staticmethod
    def random(count: int, context: int) -> Rows:
        generator = np.random.default_rng(0)
        train = generator.integers(VOCABULARY, size=(count, context + 1), dtype=np.uint16)
        return Rows(train, train[:0], np.ones(VOCABULARY))

    @property
    def context(self) -> int:
        return int(self.train.shape[1]) - 1
