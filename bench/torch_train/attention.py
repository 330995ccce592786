"""Causal attention over a window, by the fastest means that PyTorch has on each device."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.nn.functional import scaled_dot_product_attention

# Queries, keys and values are [rows, heads, positions, head size].
Attention = Callable[[Tensor, Tensor, Tensor], Tensor]


def windowed_attention(
    window: int, context: int, device: str, *, grouped: bool, always_flex: bool
) -> Attention:
    """A query sees itself and the `window` keys before it."""

    def sees(_row: Tensor, _head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return (query >= key) & (query - key <= window)

    sees_all = window >= context - 1
    if device == "cuda" and (always_flex or not sees_all):
        blocks = create_block_mask(sees, None, None, context, context, device=device)
        return partial(flex_attention, block_mask=blocks, enable_gqa=grouped)
    if sees_all:
        return partial(scaled_dot_product_attention, is_causal=True, enable_gqa=grouped)
    # flex_attention has no backward pass on the CPU.
    positions = torch.arange(context)
    mask = sees(None, None, positions[:, None], positions[None, :])
    return partial(scaled_dot_product_attention, attn_mask=mask, enable_gqa=grouped)
