"""What passes between the Runner, agents and environments.

Axis letters, here and everywhere: N environments, T time, K updates, B batch, S stacked frames,
A actions.
"""

from typing import NamedTuple, Protocol

import numpy as np

from dopamine_like.state import Tree


class Spec(NamedTuple):
    """What an agent must know of its environment. An observation is one frame, not a stack."""

    shape: tuple[int, ...]
    dtype: str
    num_actions: int
    first_action: int = 0  # What the environment itself calls action 0.


class Step(NamedTuple):
    """What came of one action in each of N environments."""

    reward: np.ndarray  # [N]
    discount: np.ndarray  # [N]; 0 where nothing later counts: a terminal state or a lost life
    ended: np.ndarray  # [N]; the episode is over, by a terminal state or a time limit
    final_observation: np.ndarray  # [N, ...]; holds only where `ended`


class Policy(Protocol):
    """Plays N environments without learning."""

    epsilon: float

    def q_values(self, observation: np.ndarray, first: np.ndarray) -> np.ndarray:
        """Returns the values [N, A] that `act` would go by, and remembers nothing."""

    def act(self, observation: np.ndarray, first: np.ndarray) -> np.ndarray:
        """Returns actions [N]. `first` [N] marks the observations that begin an episode."""


class Trainer(Protocol):
    """Plays N environments and learns. Calls alternate: `act`, then `observe`."""

    memory_bytes: int

    def act(self, observation: np.ndarray, first: np.ndarray) -> np.ndarray: ...

    def observe(self, step: Step) -> None: ...

    def settle(self) -> None:
        """Waits for work in the background, after which weights and state are safe to read."""

    def statistics(self) -> dict[str, float]:
        """Returns columns for metrics.csv. Means cover the time since the last call."""

    def state(self) -> Tree:
        """Names everything that changes in training."""

    def close(self) -> None: ...


class Agent(Protocol):
    """A way to learn. Gin builds it as `agent(spec, seed)`, which must be cheap."""

    precision: str
    epsilon_eval: float

    def idle_bindings(self) -> dict[str, str]:
        """Names the bindings that its other settings leave without effect, each with why."""

    def weights(self) -> Tree:
        """Names all that a policy needs."""

    def policy(self, num_envs: int, rng: np.random.Generator) -> Policy:
        """Returns a player that follows the current weights, for evaluation."""

    def trainer(self, num_envs: int) -> Trainer: ...
