"""Any Gymnasium environment with discrete actions."""

import contextlib
import dataclasses
import functools
import time
import traceback
from collections.abc import Callable
from typing import Any

import gin
import numpy as np
from gymnasium import spaces

from dopamine_like import hardware
from dopamine_like.environments import factory, normalization, outcomes
from dopamine_like.environments.frames import MASK, FrameCodec, Reading, check_is_gymnasiums, shaped
from dopamine_like.environments.processes import ProcessSimulator
from dopamine_like.environments.simulator import Simulator
from dopamine_like.errors import ExplainedError, TrainingError, UserError
from dopamine_like.interfaces import Spec, Step
from dopamine_like.settings import Count, PositiveCount

_SLOW_STEP = 1e-3  # Seconds; about ten times the cost of a step's trip to another process.
_TIMED_STEPS = 3
_MASK_METHOD = "action_masks"  # As sb3-contrib names it.
_LEAST_PROCESSES = 8  # More than the cores, since slow environments often only wait.


@gin.configurable
@dataclasses.dataclass(frozen=True)
class GymEnvironment:
    """How an environment other than an Atari game is made, read and stepped.

    Attributes:
        arguments: For its constructor, or for `gymnasium.make`.
        action_mask: Keep to its mask of legal actions, if it gives one.
        split_observations: Give each image in a Dict or Tuple a torso of its own. Otherwise all is
            flattened into one vector.
        find_channels: Tell an image's height and width from its channels and stacked frames by
            its shape. Otherwise only arrays of two or three axes are images, with channels last.
        scale_by_bounds: Scale numbers whose bounds are far from 1 into [-1, 1]. Otherwise images
            of bytes are divided by 255, and nothing else is scaled.
        introspect: Look in the environment for an `action_masks` method, and for normalising
            wrappers, whose statistics are then saved.
        max_observation_size: Refuse an observation of more numbers than this.
        processes: Processes that share the environments; 0 keeps them in this one. None uses
            processes if a step takes over a millisecond. The results are the same.
    """

    arguments: dict[str, Any] | None = None
    action_mask: bool = True
    split_observations: bool = True
    processes: Count | None = None
    find_channels: bool = True
    scale_by_bounds: bool = True
    introspect: bool = True
    max_observation_size: PositiveCount | None = 2**20

    def reading(self) -> Reading:
        return Reading(*(getattr(self, name) for name in Reading._fields))

    def simulator(self, name: str, num_envs: int, max_steps: int) -> Simulator:
        create = factory.find(name, self.arguments or {})
        new = functools.partial(GymSimulator, create, max_steps, self.reading())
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
    def __init__(self, create: factory.Factory, max_steps: int, reading: Reading) -> None:
        self._create, self._max_steps = create, max_steps
        example = create()
        self._environments, self._steps_in_episode = [example], [0]
        self.normalizers = normalization.describe(example) if reading.introspect else ()
        self._first_statistics = normalization.read(example) if self.normalizers else None
        # Some environments settle their spaces only at the first reset.
        info = outcomes.of_reset(example.reset(seed=0))[1]
        space, actions = _spaces(example)
        gives_mask = MASK in info or (isinstance(space, spaces.Dict) and MASK in space.spaces)
        has_method = reading.introspect and example.has_wrapper_attr(_MASK_METHOD)
        masked = reading.action_mask and (gives_mask or has_method)
        self._asks_for_mask = masked and not gives_mask
        self._lacks_mask = reading.action_mask and not masked
        self._codec = codec = FrameCodec(space, int(actions.n) if masked else 0, reading)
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
            whole=None if codec.packed else codec.parts[0],
            transitions=lambda: _table(example.unwrapped),
            start_chances=lambda: getattr(example.unwrapped, "initial_state_distrib", None),
        )

    @_explained
    def grown_to(self, count: int) -> "GymSimulator":
        if self._first_statistics is not None:  # What it saw while it was examined must not count.
            normalization.write(self._environments[0], self._first_statistics)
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
            observed, reward, terminated, truncated, info = outcomes.of_step(outcome)
            if self._lacks_mask and MASK in info:
                raise UserError(f"The environment's step gives an {MASK}, so its reset must too.")
            self._steps_in_episode[index] += 1
            out_of_time = truncated or self._steps_in_episode[index] >= self._max_steps
            step.reward[index] = reward
            step.discount[index] = not terminated
            step.ended[index] = terminated or out_of_time
            final[index] = self._frame(index, observed, info, terminated)
        observation = final
        if ended := step.ended.nonzero()[0].tolist():
            self._check_numbers(final)
            if self.spec.masked:  # A last state may allow nothing, yet have a value to go on.
                final[
                    step.ended & self.spec.illegal(final).all(axis=1), -self.spec.num_actions :
                ] = 0
            observation = final.copy()
            for index in ended:
                observation[index] = self._restart(index, seed=None)
        return self._playable(observation), step

    def statistics(self) -> np.ndarray:
        return np.stack([normalization.read(environment) for environment in self._environments])

    def set_statistics(self, which: np.ndarray, tables: np.ndarray, freeze: bool) -> None:
        for index, table in zip(np.flatnonzero(which).tolist(), tables, strict=True):
            normalization.write(self._environments[index], table, freeze)

    def close(self) -> None:
        for environment in self._environments:
            environment.close()

    def _restart(self, index: int, seed: int | None) -> np.ndarray:
        self._steps_in_episode[index] = 0
        return self._frame(index, *outcomes.of_reset(self._environments[index].reset(seed=seed)))

    def _frame(
        self, index: int, observation: Any, info: dict[str, Any], terminal: bool = False
    ) -> np.ndarray:
        if not self.spec.masked:
            mask = None
        elif terminal:  # Nothing is chosen there, so it need not have a mask.
            mask = np.ones(self.spec.num_actions)
        elif self._asks_for_mask:
            mask = self._environments[index].get_wrapper_attr(_MASK_METHOD)
            mask = mask() if callable(mask) else mask
        else:
            mask = info.get(MASK)
        try:
            return shaped(self.encode(observation, mask), self.spec.shape, "observation")
        except UserError as error:
            raise outcomes.wrong(error.message) from None

    def _check_numbers(self, frames: np.ndarray) -> None:
        try:
            self._codec.check_numbers(frames)
        except UserError as error:
            raise outcomes.wrong(error.message) from None

    def _playable(self, frames: np.ndarray) -> np.ndarray:
        self._check_numbers(frames)
        if self.spec.masked and self.spec.illegal(frames).all(axis=1).any():
            raise TrainingError("The environment allows no action, yet its episode has not ended.")
        return frames


def _table(environment: Any) -> Any:
    """Returns `P` only if it is in the toy-text form."""
    table: Any = getattr(environment, "P", None)
    try:
        entries = [x for by_action in table.values() for xs in by_action.values() for x in xs]
        return table if all(len(entry) == 4 for entry in entries) else None
    except (AttributeError, TypeError):
        return None


def _spaces(environment: Any) -> tuple[Any, spaces.Discrete[Any]]:
    for name in ("observation_space", "action_space"):
        if getattr(environment, name, None) is None:
            raise UserError(f"The environment has no {name}. Set one in its __init__.")
    actions = environment.action_space
    check_is_gymnasiums(actions, "action_space")
    if not isinstance(actions, spaces.Discrete):
        raise UserError(f"These agents need Discrete actions, and this task has {actions}.")
    return environment.observation_space, actions
