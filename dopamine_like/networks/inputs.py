"""Turns stacks of observations into what a network reads."""

import math
from typing import Any

from keras import ops

from dopamine_like.interfaces import Part, Spec

_BRIGHTEST = 255


def holds_pixels(spec: Spec) -> bool:
    """Whether an image is all that there is to see."""
    return len(spec.parts) == 1 and spec.parts[0].is_pixels


def input_shape(part: Part, stack_size: int) -> tuple[int, ...]:
    """Grids become [height, width, stack x channels]. Anything else becomes a vector."""
    if part.is_grid:
        return (*part.shape[:2], stack_size * math.prod(part.shape[2:]))
    return (stack_size * math.prod(part.shape),)


def encode(stacks: Any, spec: Spec, dtype: str) -> list[Any]:
    """Maps frames [B, S, ...] to an input [B, *input_shape] for each of their parts."""
    if tuple(stacks.shape[2:]) != spec.shape:
        raise ValueError(f"Expected stacks of frames of shape {spec.shape}, got {stacks.shape}.")
    return [
        encode_part(_unpacked(stacks, part) if spec.packed else stacks, part, dtype)
        for part in spec.parts
    ]


def encode_part(stacks: Any, part: Part, dtype: str) -> Any:
    """Pixels are scaled to [0, 1]; nothing else is."""
    shape = input_shape(part, stacks.shape[1])
    if part.is_grid:
        stacks = ops.moveaxis(stacks, 1, 3)
    inputs = ops.cast(ops.reshape(stacks, (-1, *shape)), "float32")
    return ops.cast(inputs * (1 / _BRIGHTEST) if part.is_pixels else inputs, dtype)


def _unpacked(stacks: Any, part: Part) -> Any:
    values = stacks[:, :, part.start : part.stop]
    if part.dtype == "float32":
        values = ops.view(values, part.dtype)
    return ops.reshape(values, (*stacks.shape[:2], *part.shape))
