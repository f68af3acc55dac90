"""Implements dropout without sampling a mask for every call."""

from functools import cache

import torch
from torch.nn import functional

_MASK_POOL_SIZE = 1 << 24


def apply_dropout(values: torch.Tensor, rate: float, *, training: bool) -> torch.Tensor:
    """Apply dropout with a slice of a precomputed mask, taken at a random offset.

    This costs one multiplication. On a CPU, sampling a new mask is slower than the preceding layer.
    """
    if not training or not rate or values.device.type != "cpu" or 4 * values.numel() > 3 * _MASK_POOL_SIZE:
        return functional.dropout(values, rate, training=training)
    offset = int(torch.randint(_MASK_POOL_SIZE - values.numel(), ()))
    return values * _create_mask_pool(rate, values.dtype)[offset : offset + values.numel()].view(values.shape)


@cache
def _create_mask_pool(rate: float, dtype: torch.dtype) -> torch.Tensor:
    is_retained = torch.rand(_MASK_POOL_SIZE, generator=torch.Generator().manual_seed(0)) >= rate
    return (is_retained / (1 - rate)).to(dtype)
