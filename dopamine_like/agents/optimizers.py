"""Keras optimizers with explicit parameters, so that a misspelt binding is an error.

Epsilons are for a loss that is the mean over the batch.
"""

from typing import Any

import gin
import keras

from dopamine_like.settings import Decay, NonNegative, Positive


class _RMSProp(keras.optimizers.RMSprop):
    def __init__(self, initial_mean_square: float, **arguments: Any) -> None:
        super().__init__(name="rmsprop", **arguments)
        self._initial_mean_square = initial_mean_square

    def build(self, variables: list[keras.Variable]) -> None:
        super().build(variables)
        for mean_square in self._velocities:
            mean_square.assign(keras.ops.full(mean_square.shape, self._initial_mean_square))


@gin.configurable("RMSProp")
def rmsprop(
    learning_rate: NonNegative = 2.5e-4,
    decay: Decay = 0.95,
    epsilon: Positive = 0.01 / 32**2,
    centered: bool = True,
    momentum: Decay = 0.0,
    initial_mean_square: NonNegative = 0.0,
) -> keras.optimizers.Optimizer:
    """RMSProp with epsilon inside the square root. The defaults are Nature DQN's.

    Its epsilon of 0.01 was for the sum over a batch of 32, which is 0.01 / 32² for the mean.
    """
    return _RMSProp(
        initial_mean_square,
        learning_rate=learning_rate,
        rho=decay,
        epsilon=epsilon,
        centered=centered,
        momentum=momentum,
    )


@gin.configurable("Adam")
def adam(
    learning_rate: NonNegative = 6.25e-5,
    epsilon: Positive = 1.5e-4,
    beta_1: Decay = 0.9,
    beta_2: Decay = 0.999,
) -> keras.optimizers.Optimizer:
    """Adam with epsilon added before the bias correction. The defaults are Rainbow's."""
    return keras.optimizers.Adam(learning_rate, beta_1, beta_2, epsilon)


@gin.configurable("Adadelta")
def adadelta(
    learning_rate: NonNegative = 0.1,
    decay: Decay = 0.95,
    epsilon: Positive = 1e-8,
) -> keras.optimizers.Optimizer:
    """Adadelta. The rate and the decay are DRQN's."""
    return keras.optimizers.Adadelta(learning_rate, decay, epsilon)
