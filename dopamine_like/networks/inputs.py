"""Turns stacks of observations into what a network reads."""

import math
from typing import Any

from keras import ops

from dopamine_like.interfaces import Spec

_BRIGHTEST = 255


def holds_pixels(spec: Spec) -> bool:
    return spec.dtype == "uint8" and len(spec.shape) in (2, 3)


def input_shape(spec: Spec, stack_size: int) -> tuple[int, ...]:
    """Grids become [height, width, stack x channels]. Anything else becomes a vector."""
    if len(spec.shape) in (2, 3):
        return (*spec.shape[:2], stack_size * math.prod(spec.shape[2:]))
    return (stack_size * math.prod(spec.shape),)


def encode(stacks: Any, spec: Spec, dtype: str) -> Any:
    """Maps [B, S, ...] to [B, *input_shape]. Pixels are scaled to [0, 1]; nothing else is."""
    if tuple(stacks.shape[2:]) != spec.shape:
        raise ValueError(f"Expected stacks of frames of shape {spec.shape}, got {stacks.shape}.")
    shape = input_shape(spec, stacks.shape[1])
    if len(shape) > 1:
        stacks = ops.moveaxis(stacks, 1, 3)
    inputs = ops.cast(ops.reshape(stacks, (-1, *shape)), "float32")
    return ops.cast(inputs * (1 / _BRIGHTEST) if holds_pixels(spec) else inputs, dtype)
