"""The Q-network."""

import functools
from collections.abc import Callable
from typing import Any

import gin
import keras

from dopamine_like import backend
from dopamine_like.errors import UserError
from dopamine_like.interfaces import Spec
from dopamine_like.networks import heads, inputs, torsos
from dopamine_like.networks.layers import Initializer, Layers
from dopamine_like.settings import PositiveCount

BuildModel = Callable[[tuple[int, ...], int, str], keras.Model]


@gin.configurable(denylist=["input_shape", "num_actions", "precision"])
def q_network(
    input_shape: tuple[int, ...],
    num_actions: int,
    precision: str,
    torso: Callable[[Any, Layers], Any] | None = None,
    hidden_units: PositiveCount = 512,
    dueling: bool = False,
    initializer: Initializer = "fan_in_uniform",
) -> keras.Model:
    """Builds a model from inputs [B, *input_shape] to action values [B, A].

    Args:
        torso: None takes `conv_torso` for screens and `dense_torso` for all else.
        hidden_units: Width of the head's hidden layer, or of each dueling stream's.
    """
    layers = Layers(initializer, precision)
    x = keras.Input(input_shape, dtype=precision)
    features = (torso or torsos.suited_torso)(x, layers)
    head = heads.dueling_head if dueling else heads.plain_head
    return keras.Model(x, head(features, layers, hidden_units, num_actions))


class QFunction:
    """A model together with the encoding of its input: stacks [B, S, ...] to values [B, A]."""

    def __init__(self, build: BuildModel, spec: Spec, stack_size: int, precision: str) -> None:
        shape = inputs.input_shape(spec, stack_size)
        self.model = build(shape, spec.num_actions, precision)
        # The call also builds a subclassed model, which would otherwise have no weights to copy.
        output_shape = self.model(keras.Input(shape, dtype=precision)).shape[1:]
        if output_shape != (spec.num_actions,):
            raise UserError(
                f"DQNAgent.network must give {spec.num_actions} values, one for each action, "
                f"but its output has shape {output_shape}."
            )
        self.variables = self.model.variables
        self.is_convolutional = any(len(weight.shape) > 2 for weight in self.model.weights)
        self._encode = backend.fuse(functools.partial(inputs.encode, spec=spec, dtype=precision))

    def __call__(self, stacks: Any, training: bool = False) -> Any:
        return self.model(self._encode(stacks), training=training)

    def follower_of(self, source: "QFunction") -> Callable[[], None]:
        """Returns a function that copies the weights of `source` into this network."""

        def copy() -> None:
            for mine, theirs in zip(self.model.weights, source.model.weights, strict=True):
                mine.assign(keras.ops.copy(theirs.value))

        return backend.compile_function(copy, reads=source.variables, writes=self.variables)
