"""Any Gymnasium environment with discrete actions."""

import contextlib
import dataclasses
import functools
import math
import time
import traceback
from collections.abc import Callable
from typing import Any

import gin
import numpy as np
from gymnasium import spaces

from dopamine_like import hardware
from dopamine_like.environments import factory
from dopamine_like.environments.frames import MASK, FrameCodec, shaped
from dopamine_like.environments.processes import ProcessSimulator
from dopamine_like.environments.simulator import Simulator
from dopamine_like.errors import ExplainedError, TrainingError, UserError
from dopamine_like.interfaces import Spec, Step
from dopamine_like.settings import Count

_SLOW_STEP = 1e-3  # Seconds; about ten times the cost of a step's trip to another process.
_TIMED_STEPS = 3
_LEAST_PROCESSES = 8  # More than the cores, since slow environments often only wait.


@gin.configurable
@dataclasses.dataclass(frozen=True)
class GymEnvironment:
    """How an environment other than an Atari game is made, read and stepped.

    Attributes:
        arguments: For its constructor, or for `gymnasium.make`.
        action_mask: Keep to the "action_mask" of its observation or its info, if it has one.
        split_observations: Give each image in a Dict or Tuple a torso of its own. Otherwise all is
            flattened into one vector.
        processes: Processes that share the environments; 0 keeps them in this one. None uses
            processes if a step takes over a millisecond. The results are the same.
    """

    arguments: dict[str, Any] | None = None
    action_mask: bool = True
    split_observations: bool = True
    processes: Count | None = None

    def simulator(self, name: str, num_envs: int, max_steps: int) -> Simulator:
        create = factory.find(name, self.arguments or {})
        new = functools.partial(
            GymSimulator, create, max_steps, self.action_mask, self.split_observations
        )
        local, processes = new(), self.processes
        if processes is None and num_envs > 1 and local.seconds_per_step() > _SLOW_STEP:
            processes = max(hardware.cores(), _LEAST_PROCESSES)
        if not processes:
            return local.grown_to(num_envs)
        with contextlib.closing(local):
            return ProcessSimulator(
                lambda count: new().grown_to(count), local, num_envs, min(processes, num_envs)
            )


def _explained(method: Callable[..., Any]) -> Callable[..., Any]:
    """Reports an environment's own error by its last lines, without the library's."""

    @functools.wraps(method)
    def call(*arguments: Any) -> Any:
        try:
            return method(*arguments)
        except ExplainedError:
            raise
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            theirs = [frame for frame in frames if frame.filename != __file__]
            place = "".join(traceback.format_list(theirs[-3:])).rstrip()
            raise TrainingError(
                f"The environment raised {type(error).__name__}: {error}\n{place}"
            ) from error

    return call


class GymSimulator:
    """A `Simulator` that steps its environments in turn. It starts with one.

    It resets them itself, because Gymnasium's vector classes cost more per step than most of
    the small tasks do.
    """

    steps_between_seeds = 1_000

    @_explained
    def __init__(self, create: factory.Factory, max_steps: int, masks: bool, splits: bool) -> None:
        self._create, self._max_steps = create, max_steps
        example = create()
        self._environments, self._steps_in_episode = [example], [0]
        actions = example.action_space
        if not isinstance(actions, spaces.Discrete):
            raise UserError(f"These agents need Discrete actions, and this task has {actions}.")
        space, info = example.observation_space, _pair(example.reset(seed=0))[1]
        masked = masks and (
            MASK in info or (isinstance(space, spaces.Dict) and MASK in space.spaces)
        )
        self._lacks_mask = masks and not masked
        self._codec = codec = FrameCodec(space, int(actions.n) if masked else 0, splits)
        self.encode = codec.encode
        self.spec: Spec = Spec(
            codec.shape,
            codec.dtype,
            int(actions.n),
            int(actions.start),
            codec.packed,
            masked,
            codec.space,
            codec.decode,
            transitions=lambda: _table(example.unwrapped),
        )

    @_explained
    def grown_to(self, count: int) -> "GymSimulator":
        self._environments += [self._create() for _ in range(count - 1)]
        self._steps_in_episode = [0] * count
        return self

    def seconds_per_step(self) -> float:
        """Times a few steps of its one environment, and returns the quickest."""
        frames, durations = self.reset(np.ones(1, bool), np.zeros(1, int)), []
        for _ in range(_TIMED_STEPS):
            illegal, started = self.spec.illegal(frames), time.perf_counter()
            frames, _ = self.step(np.zeros(1, int) if illegal is None else illegal.argmin(axis=1))
            durations.append(time.perf_counter() - started)
        return min(durations)

    @_explained
    def reset(self, which: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        pairs = zip(np.flatnonzero(which).tolist(), seeds.tolist(), strict=True)
        return self._playable(np.stack([self._restart(index, seed) for index, seed in pairs]))

    @_explained
    def step(self, actions: np.ndarray) -> tuple[np.ndarray, Step]:
        count, first_action = len(actions), self.spec.first_action
        final = np.empty((count, *self.spec.shape), self.spec.dtype)
        step = Step(np.empty(count), np.empty(count, np.float32), np.empty(count, bool), final)
        for index, action in enumerate(actions.tolist()):
            outcome = self._environments[index].step(action + first_action)
            if len(outcome) != 5:
                raise UserError(
                    "The environment's step must return (observation, reward, terminated, "
                    "truncated, info), as in Gymnasium."
                )
            observed, reward, terminated, truncated, info = outcome
            if self._lacks_mask and MASK in info:
                raise UserError(f"The environment's step gives an {MASK}, so its reset must too.")
            self._steps_in_episode[index] += 1
            out_of_time = truncated or self._steps_in_episode[index] >= self._max_steps
            step.reward[index] = reward
            if not math.isfinite(step.reward.item(index)):
                raise TrainingError(f"The environment gave a reward that is not finite: {reward}.")
            step.discount[index] = not terminated
            step.ended[index] = terminated or out_of_time
            final[index] = self._frame(observed, info, terminated)
        observation = final
        if ended := step.ended.nonzero()[0].tolist():
            self._codec.check_finite(final)
            if self.spec.masked:  # A last state may allow nothing, yet have a value to go on.
                final[
                    step.ended & self.spec.illegal(final).all(axis=1), -self.spec.num_actions :
                ] = 0
            observation = final.copy()
            for index in ended:
                observation[index] = self._restart(index, seed=None)
        return self._playable(observation), step

    def close(self) -> None:
        for environment in self._environments:
            environment.close()

    def _restart(self, index: int, seed: int | None) -> np.ndarray:
        self._steps_in_episode[index] = 0
        return self._frame(*_pair(self._environments[index].reset(seed=seed)))

    def _frame(self, observation: Any, info: dict[str, Any], terminal: bool = False) -> np.ndarray:
        mask = None
        if self.spec.masked:
            # Nothing is chosen in a terminal state, so it need not have a mask.
            mask = np.ones(self.spec.num_actions) if terminal else info.get(MASK)
        try:
            return shaped(self.encode(observation, mask), self.spec.shape, "observation")
        except UserError as error:
            raise TrainingError(f"The environment's output is wrong. {error.message}") from None

    def _playable(self, frames: np.ndarray) -> np.ndarray:
        self._codec.check_finite(frames)
        if self.spec.masked and self.spec.illegal(frames).all(axis=1).any():
            raise TrainingError("The environment allows no action, yet its episode has not ended.")
        return frames


def _table(environment: Any) -> Any:
    """Returns `P` only if it is in the toy-text form."""
    table: Any = getattr(environment, "P", None)
    try:
        outcomes = [x for by_action in table.values() for xs in by_action.values() for x in xs]
        return table if all(len(outcome) == 4 for outcome in outcomes) else None
    except (AttributeError, TypeError):
        return None


def _pair(result: Any) -> tuple[Any, dict[str, Any]]:
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise UserError("The environment's reset must return (observation, info).")
    return result
