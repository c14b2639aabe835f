"""Q-learning (Watkins, 1989)."""

import dataclasses
from typing import Any

from keras import ops

from dopamine_like.losses.returns import Prediction, Returns, Target

_OUT_OF_REACH = -1e30  # Finite, so that a chance of zero times it is zero.


def at_actions(outputs: Any, actions: Any) -> Any:
    """Picks from `outputs` [M, A, Z] the entries [M, Z] of `actions` [M]."""
    return ops.sum(outputs * ops.one_hot(actions, outputs.shape[1])[:, :, None], axis=1)


def masked(values: Any, illegal: Any) -> Any:
    """Puts illegal actions out of reach of a maximum or a softmax. None leaves all legal."""
    return values if illegal is None else ops.where(illegal, _OUT_OF_REACH, values)


def greedy_policy(q_values: Any) -> Any:
    """Maps [M, A] to one-hot [M, A].

    Q-learning passes the target network's values. Double Q-learning (van Hasselt et al., 2016)
    passes the online network's.
    """
    return ops.one_hot(ops.argmax(q_values, axis=1), q_values.shape[1])


def clipped_error_loss(error: Any, clip: Any) -> Any:
    """The elementwise loss whose gradient is `error` clipped to ±`clip`: the Huber loss.

    With no clip it is half the squared error.
    """
    if clip is None:
        return 0.5 * ops.square(error)
    size = ops.abs(error)
    return ops.where(size <= clip, 0.5 * ops.square(error), clip * (size - 0.5 * clip))


@dataclasses.dataclass(frozen=True)
class Expected(Returns):
    """The mean return alone. The priority is the size of the TD error."""

    error_clip: float | None

    def outputs_per_action(self) -> int:
        return 1

    def loss(self, prediction: Prediction, target: Target) -> tuple[Any, Any]:
        error = (target.samples() - prediction.outputs)[:, 0]
        # As in DQN Zoo, it is the error times its importance that is clipped.
        clip = None if self.error_clip is None else self.error_clip / prediction.importance
        return clipped_error_loss(error, clip), ops.abs(error)
