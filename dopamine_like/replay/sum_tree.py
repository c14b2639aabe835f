"""Draws indices in proportion to their weights."""

import math
from typing import Any

import numpy as np
from keras import ops

from dopamine_like import backend

_WIDTH = 32
# A float32 fraction has the digits to choose evenly through this many levels, and no more.
_LEVELS_PER_FRACTION = 3
FRACTIONS_PER_DRAW = 2


class SumTree:
    """A wide, shallow sum tree, so that a whole batch descends it in a few array operations.

    Parents are recomputed from their children, never adjusted, so rounding cannot accumulate.
    """

    def __init__(self, size: int, on_host: bool = False) -> None:
        self.variables: list[Any] = []  # The levels, from the root's children to the leaves.
        while size > 1 or not self.variables:
            size = math.ceil(size / _WIDTH)
            self.variables.insert(0, backend.zeros((size * _WIDTH,), "float32", on_host))

    def get(self, indices: Any) -> Any:
        return backend.read_rows(self.variables[-1], indices)

    def total(self) -> Any:
        return ops.sum(self.variables[0].value)

    def set(self, indices: Any, weights: Any) -> None:
        for level in reversed(self.variables):
            backend.write_rows(level, indices, weights)
            indices = indices // _WIDTH
            weights = ops.sum(_children(level, indices), axis=1)

    def draw(self, fractions: Any) -> Any:
        """Maps uniform numbers [B, FRACTIONS_PER_DRAW] to indices [B] of positive weight."""
        node = ops.zeros(fractions.shape[0], "int32")
        positions = np.arange(_WIDTH, dtype=np.int32)
        for depth, level in enumerate(self.variables):
            weights = _children(level, node)  # [B, width]
            ends = ops.cumsum(weights, axis=1)
            if depth % _LEVELS_PER_FRACTION == 0:
                mass = fractions[:, depth // _LEVELS_PER_FRACTION, None] * ends[:, -1:]
            # The last child with weight that starts at or before the mass: never an empty one.
            beyond = mass - (ends - weights)
            eligible = ops.logical_and(weights > 0, beyond >= 0)
            child = ops.max(ops.where(eligible, positions, 0), axis=1)
            is_child = ops.equal(positions, child[:, None])
            mass = ops.sum(ops.where(is_child, beyond, 0.0), axis=1, keepdims=True)
            node = node * _WIDTH + child
        return node


def _children(level: Any, parents: Any) -> Any:
    return backend.read_rows(level, parents[:, None] * _WIDTH + np.arange(_WIDTH, dtype=np.int32))
