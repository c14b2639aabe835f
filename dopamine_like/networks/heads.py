"""Heads turn features [M, F] into Z outputs for each action, [M, A, Z]."""

from typing import Any, Literal

import keras
import numpy as np
from keras import ops

from dopamine_like.networks import sizes
from dopamine_like.networks.layers import Layers

Baseline = Literal["mean", "max", "softmax"]


def stream(
    features: Any, layers: Layers, hidden_units: int, actions: int, outputs: int | None, bias: bool
) -> Any:
    """An optional hidden layer, then the outputs. Features [M, Z, F] give one output for each Z."""
    x = layers.hidden(features, hidden_units) if hidden_units else features
    x = layers.output(x, actions * (outputs or 1), bias)
    return ops.swapaxes(x, 1, 2) if outputs is None else ops.reshape(x, (-1, actions, outputs))


def combine_streams(value: Any, advantages: Any, baseline: Baseline) -> Any:
    """Dueling (Wang et al., 2016): maps [M, 1, Z] and [M, A, Z] to [M, A, Z], atom by atom."""
    if baseline == "softmax":
        usual = ops.sum(ops.softmax(advantages, axis=1) * advantages, axis=1, keepdims=True)
    else:
        usual = (ops.max if baseline == "max" else ops.mean)(advantages, axis=1, keepdims=True)
    return value + advantages - usual


def scale_gradient(x: Any, scale: float) -> Any:
    """Leaves the value exactly as it is."""
    fixed = ops.stop_gradient(x)
    return fixed + (x - fixed) * scale


def embed_quantiles(features: Any, quantiles: Any, layers: Layers, size: int) -> Any:
    """IQN: multiplies features [M, F] by an embedding of each of `quantiles` [M, Z]."""
    what, hint = f"An embedding of {size:,} cosines", "Lower QNetwork.quantile_embedding_dim."
    sizes.check_room(size * features.shape[-1], what, hint)
    frequencies = np.pi * np.arange(1, size + 1, dtype=np.float32)
    cosines = ops.cos(ops.expand_dims(quantiles, 2) * frequencies)
    return ops.expand_dims(features, 1) * layers.hidden(cosines, features.shape[-1])  # [M, Z, F]


class SharedBias(keras.layers.Layer):
    """One bias for all actions, as in tuned Double DQN."""

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        self.bias = self.add_weight((input_shape[-1] or 1,), "zeros")

    def call(self, outputs: Any) -> Any:
        return outputs + self.bias
