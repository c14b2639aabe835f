"""Heads turn features into a value for each action."""

from typing import Any

from keras import ops

from dopamine_like.networks.layers import Layers


def plain_head(features: Any, layers: Layers, hidden_units: int, num_actions: int) -> Any:
    return layers.output(layers.hidden(features, hidden_units), num_actions)


def dueling_head(features: Any, layers: Layers, hidden_units: int, num_actions: int) -> Any:
    """Separate streams for the state's value and the actions' advantages. Wang et al. (2016)."""
    value = plain_head(features, layers, hidden_units, 1)
    return combine_streams(value, plain_head(features, layers, hidden_units, num_actions))


def combine_streams(value: Any, advantages: Any) -> Any:
    """Maps [B, 1] and [B, A] to [B, A]."""
    return value + advantages - ops.mean(advantages, axis=1, keepdims=True)
