"""Deep Q-learning (Mnih et al., 2015), and the switches that later papers added."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import gin
import keras
import numpy as np
from keras import ops

from dopamine_like import seeds, state
from dopamine_like.agents import exploration, optimizers
from dopamine_like.agents.actor import Actor
from dopamine_like.agents.learner import Learner
from dopamine_like.agents.replay_trainer import ReplayTrainer
from dopamine_like.agents.schedule import Schedule
from dopamine_like.backend.compute import Compute
from dopamine_like.interfaces import Spec
from dopamine_like.losses import q_learning
from dopamine_like.networks import inputs
from dopamine_like.networks.q_network import BuildModel, QFunction, q_network
from dopamine_like.replay.block import Block
from dopamine_like.replay.memory import ReplayMemory, Transitions
from dopamine_like.settings import Count, Fraction, Positive, PositiveCount


@gin.configurable(denylist=["spec", "seed"])
@dataclasses.dataclass
class DQNAgent:
    """An `Agent` that learns action values from replay. The defaults are Nature DQN's.

    Periods count steps, summed over environments.

    Attributes:
        update_horizon: Steps of real reward before the bootstrap: the n of n-step returns.
        double_dqn: The online network chooses the bootstrap action, and the target values it.
        error_clip: Bound on the TD error in the gradient. None leaves the error whole.
        min_replay_history: Steps of random play before the first update.
        epsilon_decay_period: Steps after those over which epsilon falls to `epsilon_train`.
        updates_per_block: The actor and the learner meet after about this many updates.
        overlap: The actor plays a block while the learner works on the one before.
    """

    spec: Spec
    seed: int
    network: BuildModel = q_network
    optimizer: keras.optimizers.Optimizer | None = None
    stack_size: PositiveCount = 4
    gamma: Fraction = 0.99
    update_horizon: PositiveCount = 1
    double_dqn: bool = False
    error_clip: Positive | None = 1.0
    min_replay_history: Count = 50_000
    update_period: PositiveCount = 4
    target_update_period: PositiveCount = 10_000
    epsilon_fn: Callable[[int, int, int, float], float] = exploration.linearly_decaying_epsilon
    epsilon_train: Fraction = 0.1
    epsilon_eval: Fraction = 0.05
    epsilon_decay_period: Count = 1_000_000
    updates_per_block: PositiveCount = 8
    overlap: bool = True

    def __post_init__(self) -> None:
        image_precision = Compute().image_precision()
        self.precision = image_precision if inputs.holds_pixels(self.spec) else "float32"
        self.online = self._new_network()

    def loss(
        self, online: QFunction, target: QFunction, batch: Transitions
    ) -> tuple[Any, dict[str, Any]]:
        """Returns the loss of each transition [B], and scalars to log."""
        next_q = target(batch.next_state)
        choosing_q = online(batch.next_state) if self.double_dqn else next_q
        td_target = q_learning.td_target(batch.reward, batch.discount, next_q, choosing_q)
        q = q_learning.at_actions(online(batch.state, training=True), batch.action)
        error = td_target - q
        scalars = {"mean_q": ops.mean(q), "td_error": ops.mean(ops.abs(error))}
        return q_learning.clipped_error_loss(error, self.error_clip), scalars

    def weights(self) -> state.Tree:
        return state.numbered(self.online.model.weights)

    def policy(self, num_envs: int, rng: np.random.Generator) -> Actor:
        return Actor(self.online, self.spec, self.stack_size, num_envs, self.epsilon_eval, rng)

    def trainer(self, num_envs: int) -> ReplayTrainer:
        block_length = math.ceil(self.updates_per_block * self.update_period / num_envs)
        replay = ReplayMemory(self.spec, num_envs, self.stack_size, self.update_horizon, self.gamma)
        learner = Learner(
            self.online,
            self._new_network(),
            self.loss,
            self.optimizer or optimizers.rmsprop(),
            replay,
            updates_per_call=block_length * num_envs // self.update_period,
            rng=seeds.generator(self.seed, seeds.Stream.REPLAY),
        )
        acting = self._new_network() if self.overlap else self.online
        rng = seeds.generator(self.seed, seeds.Stream.EXPLORATION)
        return ReplayTrainer(
            Actor(acting, self.spec, self.stack_size, num_envs, self._epsilon(0), rng),
            learner,
            replay,
            Block.empty(block_length, num_envs, self.spec),
            Schedule(self.min_replay_history, self.update_period, self.target_update_period),
            self._epsilon,
            refresh_actor=acting.follower_of(self.online) if self.overlap else None,
        )

    def _new_network(self) -> QFunction:
        with seeds.seeded_weights(self.seed):
            return QFunction(self.network, self.spec, self.stack_size, self.precision)

    def _epsilon(self, step: int) -> float:
        return self.epsilon_fn(
            self.epsilon_decay_period, step, self.min_replay_history, self.epsilon_train
        )
