"""Epsilon-greedy exploration."""

import gin
import numpy as np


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
    explores = rng.random((len(q_values), 1)) < epsilon
    candidates = explores | (q_values == q_values.max(axis=1, keepdims=True))
    return np.argmax(candidates * (1 + rng.random(q_values.shape)), axis=1)
