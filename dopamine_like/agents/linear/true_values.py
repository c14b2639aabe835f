"""Dynamic programming on a table `P[state][action] = [(chance, next, reward, terminal), ...]`."""

from collections.abc import Callable
from typing import Any

import numpy as np

MOST_STATES = 2000
_MOST_IMPROVEMENTS = 100
_TIE = 1e-9


class Model:
    def __init__(self, table: Any, states: range, actions: range, gamma: float) -> None:
        self._onward = np.zeros((len(states), len(actions), len(states)))
        self._reward = np.zeros((len(states), len(actions)))
        for s, name in enumerate(states):
            for a, action in enumerate(actions):
                for chance, following, reward, terminal in table[name][action]:
                    self._reward[s, a] += chance * reward
                    self._onward[s, a, following - states.start] += chance * gamma * (not terminal)

    def action_values(self, policy: np.ndarray) -> np.ndarray | None:
        """Maps chances [states, A] to Q [states, A], or to None if returns have no limit."""
        onward = np.einsum("sa,san->sn", policy, self._onward)
        reward = np.sum(policy * self._reward, axis=1)
        try:
            values = np.linalg.solve(np.eye(len(policy)) - onward, reward)
        except np.linalg.LinAlgError:
            return None
        return self._reward + self._onward.dot(values)

    def best_action_values(
        self, policy: np.ndarray, soften: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray | None:
        """Policy iteration from `policy`. `soften` maps a greedy policy to the one followed."""
        for _ in range(_MOST_IMPROVEMENTS):
            if (values := self.action_values(policy)) is None:
                return None
            greedy = values >= values.max(axis=1, keepdims=True) - _TIE
            improved = soften(greedy / greedy.sum(axis=1, keepdims=True))
            if np.allclose(improved, policy):
                break
            policy = improved
        return values
