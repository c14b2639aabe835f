"""Torsos turn a network's input into a vector of features."""

from typing import Any, Literal

import gin

from dopamine_like.errors import UserError
from dopamine_like.networks.layers import Layers
from dopamine_like.settings import PositiveCount

Convolution = tuple[PositiveCount, PositiveCount, PositiveCount]

_SMALLEST_SCREEN = 36  # The least that the Nature convolutions can read.


def suited_torso(x: Any, layers: Layers) -> Any:
    is_screen = len(x.shape) == 4 and min(x.shape[1:3]) >= _SMALLEST_SCREEN
    return conv_torso(x, layers) if is_screen else dense_torso(x, layers)


@gin.configurable(denylist=["x", "layers"])
def conv_torso(
    x: Any,
    layers: Layers,
    convolutions: tuple[Convolution, ...] = ((32, 8, 4), (64, 4, 2), (64, 3, 1)),
    padding: Literal["valid", "same"] = "valid",
) -> Any:
    """Convolutions with ReLU, each given as (filters, size, stride). Mnih et al. (2015)."""
    for filters, size, stride in convolutions:
        if len(x.shape) != 4 or (padding == "valid" and min(x.shape[1:3]) < size):
            raise UserError(
                f"A {size}x{size} convolution cannot read an input of shape {x.shape[1:]}. "
                "Change conv_torso.convolutions, or bind q_network.torso = @dense_torso."
            )
        x = layers.convolution(x, filters, size, stride, padding)
    return layers.flatten(x)


@gin.configurable(denylist=["x", "layers"])
def dense_torso(x: Any, layers: Layers, units: tuple[PositiveCount, ...] = (128,)) -> Any:
    """Dense layers with ReLU on the flattened input."""
    x = layers.flatten(x)
    for width in units:
        x = layers.hidden(x, width)
    return x
