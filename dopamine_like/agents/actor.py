"""Chooses actions."""

import numpy as np

from dopamine_like import backend, state
from dopamine_like.agents.exploration import epsilon_greedy
from dopamine_like.errors import TrainingError, UserError
from dopamine_like.interfaces import Spec
from dopamine_like.networks.q_network import QFunction


class Actor:
    """A `Policy`: stacks each environment's frames and plays epsilon-greedily on a network."""

    def __init__(
        self,
        network: QFunction,
        spec: Spec,
        stack_size: int,
        num_envs: int,
        epsilon: float,
        rng: np.random.Generator,
    ) -> None:
        self.epsilon = epsilon
        self._rng = rng
        self._stacks = np.zeros((num_envs, stack_size, *spec.shape), spec.dtype)
        self._no_preference = np.zeros((num_envs, spec.num_actions), np.float32)
        self._network = network
        self._values = backend.compile_function(
            lambda stacks: network(stacks),
            reads=network.variables,
            xla=not network.is_convolutional,
        )

    def q_values(self, observation: np.ndarray, first: np.ndarray) -> np.ndarray:
        return self._values(self._stacked(observation, first))

    def act(self, observation: np.ndarray, first: np.ndarray) -> np.ndarray:
        self._stacks[:] = self._stacked(observation, first)
        q_values = self._values(self._stacks) if self.epsilon < 1 else self._no_preference
        if not np.isfinite(q_values).all():
            raise TrainingError("The network's action values are not finite.")
        return epsilon_greedy(q_values, self.epsilon, self._rng)

    def state(self) -> state.Tree:
        return {
            "network": state.numbered(self._network.variables),
            "stacks": self._stacks,
            "rng": self._rng,
        }

    def _stacked(self, observation: np.ndarray, first: np.ndarray) -> np.ndarray:
        """Zeros stand before an episode's first frame, as they do in replay."""
        if observation.shape == self._stacks.shape:  # A user's environment has stacked already.
            return observation
        if observation.ndim == self._stacks.ndim:
            raise UserError(f"The policy takes one frame or a stack of {self._stacks.shape[1]}.")
        stacks = np.concatenate([self._stacks[:, 1:], observation[:, None]], axis=1)
        stacks[first, :-1] = 0
        return stacks
