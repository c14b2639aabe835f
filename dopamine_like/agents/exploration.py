"""How actions are chosen from values, in which -inf marks an illegal action."""

import sys

import gin
import numpy as np

_LEAST_LEGAL = -sys.float_info.max


@gin.register
def linearly_decaying_epsilon(
    decay_period: int, step: int, warmup_steps: int, epsilon: float
) -> float:
    """Is 1 for `warmup_steps`, then falls to `epsilon` over `decay_period` steps."""
    if step < warmup_steps:
        return 1.0
    if step >= warmup_steps + decay_period:
        return epsilon
    return 1 - (1 - epsilon) * (step - warmup_steps) / decay_period


@gin.register
def identity_epsilon(decay_period: int, step: int, warmup_steps: int, epsilon: float) -> float:
    """Is `epsilon` from the first step on."""
    return epsilon


def epsilon_greedy(q_values: np.ndarray, epsilon: float, rng: np.random.Generator) -> np.ndarray:
    """Chooses actions [N] from values [N, A]. Ties are broken at random."""
    explores, lots = rng.random(len(q_values)).tolist(), rng.random(q_values.shape).tolist()
    actions = []
    # In plain Python, since a few dozen numbers do not repay NumPy's cost for each call.
    for values, explore, lot in zip(q_values.tolist(), explores, lots, strict=True):
        least = _LEAST_LEGAL if explore < epsilon else max(values)
        candidates = [action for action, value in enumerate(values) if value >= least]
        actions.append(max(candidates, key=lot.__getitem__))
    return np.array(actions)


def sample(log_probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draws actions [N], by the Gumbel-max trick."""
    return (log_probabilities + rng.gumbel(size=log_probabilities.shape)).argmax(axis=1)


def without_illegal(values: np.ndarray, illegal: np.ndarray | None) -> np.ndarray:
    return values if illegal is None else np.where(illegal, -np.inf, values)
