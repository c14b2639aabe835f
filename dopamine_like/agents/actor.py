"""Chooses actions."""

import copy
from typing import Any

import numpy as np

from dopamine_like import backend, state
from dopamine_like.agents.exploration import epsilon_greedy
from dopamine_like.errors import TrainingError, UserError
from dopamine_like.interfaces import Spec
from dopamine_like.losses.returns import Returns
from dopamine_like.networks.q_function import Draw, QFunction


class ActionValues:
    """A network's compiled pass over one step of N environments."""

    def __init__(self, network: QFunction, returns: Returns) -> None:
        self.network, self._returns = network, returns
        self._compiled = backend.compile_function(
            self._forward, reads=network.variables, xla=not network.is_convolutional
        )

    def __call__(
        self, stacks: Any, first: Any, memory: Any, rng: np.random.Generator, noise: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns values [N, A] and the new memory."""
        draw = self.network.draw(rng, (), len(stacks), self._returns.quantiles_to_draw("choose"))
        if "noise" in draw:
            draw["noise"] *= noise
        if self.network.is_recurrent:
            return self._compiled(stacks, draw, first[:, None], memory)
        # Each array passed costs a small network as much as its arithmetic does.
        return self._compiled(stacks, draw)[0], memory

    def _forward(self, stacks: Any, draw: Draw, *past: Any) -> tuple[Any, Any]:
        if past:
            features, memory = self.network.unroll(stacks[:, None], *past)
            features = features[:, 0]
        else:
            features, memory = self.network.features(stacks), None
        return self._returns.q_values(self.network.outputs(features, draw)), memory


class Actor:
    """A `Policy`: keeps each environment's frames and memory, and plays epsilon-greedily.

    Attributes:
        noise: Whether a noisy network gets its noise, afresh for each action.
    """

    def __init__(
        self,
        values: ActionValues,
        spec: Spec,
        stack_size: int,
        num_envs: int,
        rng: np.random.Generator,
    ) -> None:
        self.epsilon, self.noise = 0.0, True
        self._values, self._rng = values, rng
        self._stacks = np.zeros((num_envs, stack_size, *spec.shape), spec.dtype)
        self._memory = np.zeros((num_envs, *values.network.memory_shape), np.float32)
        self._no_preference = np.zeros((num_envs, spec.num_actions), np.float32)

    def q_values(self, observation: np.ndarray, first: np.ndarray) -> np.ndarray:
        stacks = self._stacked(observation, first)
        return self._values(stacks, first, self._memory, copy.deepcopy(self._rng), self.noise)[0]

    def act(self, observation: np.ndarray, first: np.ndarray) -> np.ndarray:
        self._stacks[:] = self._stacked(observation, first)
        if self.epsilon == 1 and not self._values.network.is_recurrent:
            return epsilon_greedy(self._no_preference, self.epsilon, self._rng)
        q_values, self._memory[:] = self._values(
            self._stacks, first, self._memory, self._rng, self.noise
        )
        if not np.isfinite(q_values).all():
            raise TrainingError("The network's action values are not finite.")
        return epsilon_greedy(q_values, self.epsilon, self._rng)

    def state(self) -> state.Tree:
        return {
            "network": state.numbered(self._values.network.variables),
            "stacks": self._stacks,
            "memory": self._memory,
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
