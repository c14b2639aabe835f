"""Tiny environments with known answers, for `--env=toy_envs:Name`."""

import ctypes
import itertools
import os
import subprocess
import time
from typing import ClassVar

import gin
import gymnasium
import numpy as np
from gymnasium import spaces


class Counter(gymnasium.Env):
    """Observes 1, 2, 3, ... and pays 5 a step, until `length` steps have been taken."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Discrete(2)
    length, terminates, truncates = 3, True, False

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        self.time += 1
        over = self.time >= self.length
        return (
            self.observe(),
            self.pay(action),
            over and self.terminates,
            over and self.truncates,
            {},
        )

    def observe(self):
        return np.float32([self.time + 1])

    def pay(self, action):
        return 5.0


class Truncating(Counter):
    terminates, truncates = False, True


class EndsBothWays(Counter):
    truncates = True


class Endless(Counter):
    terminates = False


class Treadmill(Truncating):
    """One state that pays 1 for ever, cut by a time limit: its value is 1 / (1 - gamma)."""

    def observe(self):
        return np.float32([1])

    def pay(self, action):
        return 1.0


class OffsetActions(Counter):
    """Its actions are -1, 0 and 1, and it pays the action."""

    action_space = spaces.Discrete(3, start=-1)

    def pay(self, action):
        assert self.action_space.contains(action)
        return float(action)


class ShortOrLong(Counter):
    """Successive copies have episodes of 2 and of 20 steps."""

    lengths: ClassVar = itertools.cycle([2, 20])

    def __init__(self):
        self.length = next(self.lengths)


class Unrepeatable(Endless):
    """Ignores its seed."""

    def observe(self):
        return np.float32([np.random.default_rng().random()])


class NanReward(Counter):
    def pay(self, action):
        return float("nan")


class HugeReward(Counter):
    def pay(self, action):
        return 1e30


class WrongShape(Counter):
    def observe(self):
        return np.zeros(2, np.float32)


class Quadrants(Counter):
    """Shows a bright square in a 36x36 image, and pays for naming its quadrant."""

    observation_space = spaces.Box(0, 255, (36, 36), np.uint8)
    action_space = spaces.Discrete(4)
    length = 1

    def observe(self):
        if self.time == 0:
            self.quadrant = int(self.np_random.integers(4))
        image = np.zeros((2, 18, 2, 18), np.uint8)
        image[self.quadrant // 2, :, self.quadrant % 2, :] = 255
        return image.reshape(36, 36)

    def pay(self, action):
        return float(action == self.quadrant)


class Screen(Endless):
    """Blank, and of Atari's size."""

    observation_space = spaces.Box(0, 255, (84, 84), np.uint8)

    def observe(self):
        return np.zeros((84, 84), np.uint8)


class Fork(Counter):
    """State 1 leads to state 2, where action 0 pays 4, action 1 nothing, and action 2 would pay 99.

    Action 2 is illegal there. It is the only one allowed in state 1.
    """

    action_space = spaces.Discrete(3)
    length = 2

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0], {"action_mask": self.mask()}

    def step(self, action):
        assert self.mask()[action]
        return *super().step(action)[:4], {"action_mask": self.mask()}

    def mask(self):
        return np.int8([1, 1, 0] if self.time else [0, 0, 1])

    def pay(self, action):
        return 4.0 * (action == 0)


class Raising(Endless):
    """Fails in the middle of its second hundred steps."""

    steps = 0

    def pay(self, action):
        self.steps += 1
        return 1 / (150 - self.steps)


class Hanging(Counter):
    """Starts a program, and then hangs in a call that holds the interpreter's lock."""

    def pay(self, action):
        subprocess.Popen(["sleep", "100"])
        print("hanging", flush=True)
        ctypes.PyDLL(None).sleep(100)


class NanObservation(Counter):
    def observe(self):
        return np.float32([np.nan if self.time == 2 else 0])


class Slow(Counter):
    """Takes 2 ms a step, observes a random number, and pays the id of its process."""

    def __init__(self, length=3):
        self.length = length

    def observe(self):
        time.sleep(0.002)
        return np.float32([self.np_random.random()])

    def pay(self, action):
        print("This must not disturb the answers.")
        return float(os.getpid())


@gin.configurable
class Configured(Counter):
    def __init__(self, wage=0):
        self.wage = wage

    def pay(self, action):
        return self.wage


class Beacon(Counter):
    """An image, a vector and a mask. The runs in saved_runs/ depend on it as it is."""

    observation_space = spaces.Dict(
        image=spaces.Box(0, 255, (2, 2), np.uint8), time=spaces.Box(0, 9, (1,))
    )
    length = 7

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0], {"action_mask": np.int8([1, 1])}

    def step(self, action):
        return *super().step(action)[:4], {"action_mask": np.int8([1, self.time % 2])}

    def observe(self):
        image = self.np_random.integers(256, size=(2, 2), dtype=np.uint8)
        return {"image": image, "time": np.float32([self.time])}

    def pay(self, action):
        return float(action)


def normalised_beacon():
    return gymnasium.wrappers.NormalizeReward(Beacon())


class LateMask(Counter):
    def step(self, action):
        return *super().step(action)[:4], {"action_mask": [1, 1]}


class FourValues(Counter):
    def step(self, action):
        return super().step(action)[:4]
