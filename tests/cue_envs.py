"""One task, in the forms that real environments take.

Each step shows a cue, 0 or 1, and the matching action pays 1. The best score is 10, and an agent
that cannot see the cue scores 5.
"""

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers


class Cue(gymnasium.Env):
    observation_space = spaces.Discrete(2)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        self.cue = self.new_cue()
        return self.observe(), {}

    def step(self, action):
        reward = float(action == self.cue)
        self.time += 1
        self.cue = self.new_cue()
        return self.observe(), reward, self.time == 10, False, {}

    def new_cue(self):
        return int(self.np_random.integers(2))

    def observe(self):
        return self.cue


class Dot(Cue):
    """One cell of a grid with its channel first is 1."""

    observation_space = spaces.Box(0, 1, (1, 38, 38), np.uint8)

    def observe(self):
        grid = np.zeros((1, 38, 38), np.uint8)
        grid[0, 9 + 15 * self.cue, 17] = 1
        return grid


class Level(Cue):
    """The cue is 100 or 110, and lasts the episode, so that a new normaliser cannot tell which."""

    observation_space = spaces.Box(0, 200, (1,))

    def new_cue(self):
        return self.cue if self.time else super().new_cue()

    def observe(self):
        return np.float32([100 + 10 * self.cue])


def normalised_level():
    return wrappers.NormalizeObservation(Level())


def normalised_throughout():
    """Its normalisers lie under other wrappers, and its episodes end by a time limit."""
    normalised = wrappers.NormalizeReward(wrappers.TimeLimit(normalised_level(), 7))
    return wrappers.FrameStackObservation(normalised, 2)


class MaskMethod(Cue):
    """Forbids the action that does not pay, by the method that sb3-contrib asks for."""

    def action_masks(self):
        return np.arange(2) == self.cue
