"""Q-learning (Watkins, 1989) and its double form (van Hasselt et al., 2016)."""

from typing import Any

from keras import ops


def at_actions(values: Any, actions: Any) -> Any:
    """Picks from `values` [B, A] the entries of `actions` [B]."""
    return ops.sum(values * ops.one_hot(actions, values.shape[1], dtype=values.dtype), axis=1)


def td_target(reward: Any, discount: Any, next_q: Any, choosing_q: Any) -> Any:
    """Bootstraps from `next_q` [B, A], at the action that `choosing_q` [B, A] rates highest.

    Q-learning passes the target network's values as both. Double Q-learning chooses by the
    online network's.
    """
    bootstrap = at_actions(next_q, ops.argmax(choosing_q, axis=1))
    return ops.stop_gradient(reward + discount * bootstrap)  # [B]


def clipped_error_loss(error: Any, clip: float | None) -> Any:
    """The elementwise loss whose gradient is `error` clipped to ±`clip`: the Huber loss.

    With no clip it is half the squared error.
    """
    if clip is None:
        return 0.5 * ops.square(error)
    size = ops.abs(error)
    return ops.where(size <= clip, 0.5 * ops.square(error), clip * (size - 0.5 * clip))
