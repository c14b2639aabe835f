"""Tiny environments with known answers, for `--env=toy_envs:Name`."""

import itertools
from typing import ClassVar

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
