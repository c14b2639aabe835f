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


class Actor:
    """A `Policy`: keeps each environment's frames and memory, and plays epsilon-greedily.

    Attributes:
        noise: Whether a noisy network gets its noise, afresh for each action.
    """

    def __init__(
        self,
        network: QFunction,
        returns: Returns,
        spec: Spec,
        stack_size: int,
        num_envs: int,
        rng: np.random.Generator,
    ) -> None:
        self.epsilon, self.noise = 0.0, True
        self._network, self._returns, self._rng = network, returns, rng
        self._stacks = np.zeros((num_envs, stack_size, *spec.shape), spec.dtype)
        self._memory = np.zeros((num_envs, *network.memory_shape), np.float32)
        self._no_preference = np.zeros((num_envs, spec.num_actions), np.float32)
        self._compiled_forward = backend.compile_function(
            self._forward, reads=network.variables, xla=not network.is_convolutional
        )

    def q_values(self, observation: np.ndarray, first: np.ndarray) -> np.ndarray:
        stacks = self._stacked(observation, first)
        return self._look(stacks, first, copy.deepcopy(self._rng))["q_values"]

    def act(self, observation: np.ndarray, first: np.ndarray) -> np.ndarray:
        self._stacks[:] = self._stacked(observation, first)
        if self.epsilon == 1 and not self._network.is_recurrent:
            return epsilon_greedy(self._no_preference, self.epsilon, self._rng)
        seen = self._look(self._stacks, first, self._rng)
        if not np.isfinite(seen["q_values"]).all():
            raise TrainingError("The network's action values are not finite.")
        self._memory[:] = seen.get("memory", 0)
        return epsilon_greedy(seen["q_values"], self.epsilon, self._rng)

    def state(self) -> state.Tree:
        return {
            "network": state.numbered(self._network.variables),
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

    def _look(self, stacks: np.ndarray, first: np.ndarray, rng: np.random.Generator) -> Any:
        draw = self._network.draw(rng, (), len(stacks), self._returns.quantiles_to_draw("choose"))
        if "noise" in draw:
            draw["noise"] *= self.noise
        # Each array passed costs a small network as much as its arithmetic does.
        past = (first[:, None], self._memory) if self._network.is_recurrent else ()
        return self._compiled_forward(stacks, draw, *past)

    def _forward(self, stacks: Any, draw: Draw, *past: Any) -> dict[str, Any]:
        seen = {}
        if past:
            features, seen["memory"] = self._network.unroll(stacks[:, None], *past)
            features = features[:, 0]
        else:
            features = self._network.features(stacks)
        return seen | {"q_values": self._returns.q_values(self._network.outputs(features, draw))}
