"""Chooses actions."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from dopamine_like import backend, state
from dopamine_like.agents import exploration
from dopamine_like.errors import TrainingError, UserError
from dopamine_like.networks.q_function import Draw, QFunction


class ActionValues:
    """A network's compiled pass over one step of N environments.

    Args:
        readout: Maps the network's outputs to the values [N, A] that choose an action.
        quantiles: How many an implicit network is asked for.
        alone: Keep the work on the caller's thread.
    """

    def __init__(
        self,
        network: QFunction,
        readout: Callable[[Any], Any],
        quantiles: int = 0,
        alone: bool = False,
    ) -> None:
        self.network, self.readout, self.quantiles = network, readout, quantiles
        self._for_one, self._for_many = (
            backend.compile_function(self._forward, reads=network.variables, xla=xla, alone=alone)
            for xla in (True, not network.is_convolutional)
        )

    def __call__(
        self, stacks: Any, first: Any, memory: Any, rng: np.random.Generator, noise: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns values [N, A] and the new memory."""
        draw = self.network.draw(rng, (), len(stacks), self.quantiles)
        if "noise" in draw:
            draw["noise"] *= noise
        compiled = self._for_one if len(stacks) == 1 else self._for_many
        if self.network.is_recurrent:
            return compiled(stacks, draw, first[:, None], memory)
        # Each array passed costs a small network as much as its arithmetic does.
        return compiled(stacks, draw)[0], memory

    def _forward(self, stacks: Any, draw: Draw, *past: Any) -> tuple[Any, Any]:
        if past:
            features, memory = self.network.unroll(stacks[:, None], *past)
            features = features[:, 0]
        else:
            features, memory = self.network.features(stacks), None
        return self.readout(self.network.outputs(features, draw)), memory


class Actor:
    """A `Policy`: keeps each environment's frames and memory, and plays by the network's values.

    Attributes:
        epsilon: None takes the values for log-probabilities, and samples from them.
        noise: Whether a noisy network gets its noise, afresh for each action.
        stacks: The states last acted on, [N, S, ...].
        memory: The LSTM's, after those states.
    """

    def __init__(
        self, values: ActionValues, stack_size: int, num_envs: int, rng: np.random.Generator
    ) -> None:
        self.epsilon: float | None = 0.0
        self.noise, self.network = True, values.network
        self._values, self._rng = values, rng
        self._spec = spec = self.network.spec
        self.stacks = np.zeros((num_envs, stack_size, *spec.shape), spec.dtype)
        self.memory = np.zeros((num_envs, *self.network.memory_shape), np.float32)
        self._no_preference = np.zeros((num_envs, spec.num_actions), np.float32)

    def q_values(self, observation: np.ndarray, first: np.ndarray) -> np.ndarray:
        stacks = self.stacked(observation, first)
        values, _ = self._values(stacks, first, self.memory, copy.deepcopy(self._rng), self.noise)
        return self._legal(values, stacks)

    def act(self, observation: np.ndarray, first: np.ndarray) -> np.ndarray:
        if self.epsilon == 1 and not self.network.is_recurrent:
            self.stacks[:] = self.stacked(observation, first)
            return self.choose(self._legal(self._no_preference, self.stacks))
        return self.choose(self.see(observation, first))

    def see(self, observation: np.ndarray, first: np.ndarray) -> np.ndarray:
        """Remembers the observation, and returns its values."""
        self.stacks[:] = self.stacked(observation, first)
        values, self.memory[:] = self._values(
            self.stacks, first, self.memory, self._rng, self.noise
        )
        if np.count_nonzero(np.isfinite(values)) < values.size:
            raise TrainingError("The network's action values are not finite.")
        return self._legal(values, self.stacks)

    def choose(self, values: np.ndarray) -> np.ndarray:
        if self.epsilon is None:
            return exploration.sample(values, self._rng)
        return exploration.epsilon_greedy(values, self.epsilon, self._rng)

    def stacked(self, observation: np.ndarray, first: np.ndarray) -> np.ndarray:
        """Zeros stand before an episode's first frame, as they do in replay."""
        if observation.shape == self.stacks.shape:  # A user's environment has stacked already.
            return observation
        if observation.ndim == self.stacks.ndim:
            raise UserError(f"The policy takes one frame or a stack of {self.stacks.shape[1]}.")
        if self.stacks.shape[1] == 1:
            return observation[:, None]
        stacks = np.concatenate([self.stacks[:, 1:], observation[:, None]], axis=1)
        stacks[first, :-1] = 0
        return stacks

    def state(self) -> state.Tree:
        return {"stacks": self.stacks, "memory": self.memory, "rng": self._rng}

    def _legal(self, values: np.ndarray, stacks: np.ndarray) -> np.ndarray:
        return exploration.without_illegal(values, self._spec.illegal(stacks[:, -1]))
