"""Any Gymnasium environment with discrete actions."""

import functools
import importlib
import warnings
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from dopamine_like.environments import minatar, names
from dopamine_like.errors import TrainingError, UserError, suggest
from dopamine_like.interfaces import Spec, Step


class GymSimulator:
    """A `Simulator` that steps N environments in turn.

    It resets them itself, because Gymnasium's vector classes cost more per step than most of
    the small tasks do.
    """

    steps_between_seeds = 1_000

    def __init__(self, name: str, num_envs: int, max_steps: int) -> None:
        create = _factory(name)
        self._environments = [create() for _ in range(num_envs)]
        self._max_steps = max_steps
        self._steps_in_episode = [0] * num_envs
        example = self._environments[0]
        if not isinstance(example, gymnasium.Env):
            raise UserError(f"{name} gives a {type(example).__name__}, not a gymnasium.Env.")
        actions = example.action_space
        if not isinstance(actions, spaces.Discrete):
            raise UserError(f"Q-learning needs Discrete actions, and {name} has {actions}.")
        self._space = example.observation_space
        self.spec = Spec(*_layout(name, self._space), int(actions.n), int(actions.start))

    def encode(self, observation: Any) -> np.ndarray:
        if not isinstance(self._space, spaces.Box):
            observation = spaces.flatten(self._space, observation)
        return np.asarray(observation, self.spec.dtype)

    def reset(self, which: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        pairs = zip(np.flatnonzero(which).tolist(), seeds.tolist(), strict=True)
        return np.stack([self._restart(index, seed) for index, seed in pairs])

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, Step]:
        count = len(actions)
        final = np.empty((count, *self.spec.shape), self.spec.dtype)
        step = Step(np.empty(count), np.empty(count, np.float32), np.empty(count, bool), final)
        for index, action in enumerate((actions + self.spec.first_action).tolist()):
            observed, reward, terminated, truncated, _ = self._environments[index].step(action)
            self._steps_in_episode[index] += 1
            out_of_time = truncated or self._steps_in_episode[index] >= self._max_steps
            final[index] = self._checked(observed)
            step.reward[index] = reward
            step.discount[index] = not terminated
            step.ended[index] = terminated or out_of_time
        observation = final.copy()
        for index in np.flatnonzero(step.ended).tolist():
            observation[index] = self._restart(index, seed=None)
        if not all(np.isfinite(values).all() for values in (step.reward, final, observation)):
            raise TrainingError("The environment gave a reward or observation that is not finite.")
        return observation, step

    def close(self) -> None:
        for environment in self._environments:
            environment.close()

    def _restart(self, index: int, seed: int | None) -> np.ndarray:
        self._steps_in_episode[index] = 0
        return self._checked(self._environments[index].reset(seed=seed)[0])

    def _checked(self, observation: Any) -> np.ndarray:
        encoded = self.encode(observation)
        if encoded.shape != self.spec.shape:
            raise TrainingError(
                f"The environment gave an observation of shape {encoded.shape}, but its "
                f"observation_space says {self.spec.shape}."
            )
        return encoded


def _layout(name: str, space: spaces.Space[Any]) -> tuple[tuple[int, ...], str]:
    """A Box keeps its shape. Other spaces become a vector, with discrete parts one-hot."""
    if isinstance(space, spaces.Box):
        return space.shape, str(space.dtype) if space.dtype in (np.uint8, np.bool_) else "float32"
    if not space.is_np_flattenable:
        raise UserError(f"The observations of {name} have no fixed size: {space}.")
    return (spaces.flatdim(space),), "float32"


def _factory(name: str) -> Callable[[], Any]:
    """Finds a registered id, or "module:Name" for a class, a factory or an id of that module."""
    module_name, _, identifier = name.rpartition(":")
    if module_name:
        if not all(part.isidentifier() for part in module_name.split(".")) or module_name.endswith(
            ".py"
        ):
            raise UserError(f"Name a module, not a file: my_envs:Maze, say, in place of {name}.")
        try:
            module = importlib.import_module(module_name)
        except ModuleNotFoundError as error:
            raise UserError(f"Cannot import the environment {name}: {error}.") from error
        if hasattr(module, identifier):
            return getattr(module, identifier)
    return functools.partial(_make, identifier)


def _make(identifier: str) -> gymnasium.Env[Any, Any]:
    try:
        if identifier.startswith(minatar.NAMESPACE):
            minatar.register()
            with warnings.catch_warnings():
                # Its -v0 has the paper's six actions, and is not an outdated -v1.
                warnings.simplefilter("ignore", DeprecationWarning)
                return minatar.repeatable(gymnasium.make(identifier))
        return gymnasium.make(identifier)
    except gymnasium.error.UnregisteredEnv as error:
        others = [known for known in gymnasium.registry if not names.atari_game(known)]
        nearest = suggest(identifier, [*names.atari_games(), *others])
        raise UserError(
            f"There is no environment named {identifier}.{nearest} "
            "`dopamine-like list` shows the Atari games."
        ) from error
    except gymnasium.error.Error as error:
        raise UserError(f"Cannot make {identifier}: {error}") from error
