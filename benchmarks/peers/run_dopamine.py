"""Times Dopamine's JAX DQN, with the paper's VALID padding, which is cheaper than its own."""

import functools
import sys
from unittest import mock

import jax
import workload

# Dopamine 4.1.2 imports a package that is not on PyPI, and a name that JAX has since moved.
sys.modules["baselines"] = sys.modules["baselines.common"] = mock.Mock()
jax.interpreters.xla.pytype_aval_mappings = jax.core.pytype_aval_mappings

import flax.linen  # noqa: E402
import gin  # noqa: E402
import numpy as np  # noqa: E402
from dopamine.discrete_domains import atari_lib  # noqa: E402
from dopamine.jax.agents.dqn import dqn_agent  # noqa: E402

flax.linen.Conv = functools.partial(flax.linen.Conv, padding="VALID")
gin.parse_config(
    f"""
    ReplayBuffer.max_capacity = {workload.CAPACITY}
    ReplayBuffer.batch_size = {workload.BATCH_SIZE}
    ReplayBuffer.compress = False
    create_optimizer.learning_rate = {workload.LEARNING_RATE}
    create_optimizer.beta2 = {workload.DECAY}
    create_optimizer.eps = {workload.RMSPROP_EPSILON}
    create_optimizer.centered = True
    """
)
arguments = workload.arguments()
game = atari_lib.create_atari_environment(workload.ale_name(arguments.game), sticky_actions=False)
agent = dqn_agent.JaxDQNAgent(
    game.action_space.n,
    gamma=workload.GAMMA,
    min_replay_history=workload.WARMUP_STEPS,
    update_period=workload.UPDATE_PERIOD,
    target_update_period=workload.TARGET_PERIOD,
    epsilon_fn=dqn_agent.identity_epsilon,
    epsilon_train=workload.EPSILON,
    optimizer="rmsprop",
    loss_type="huber",
)
sample = agent._sample_from_replay_buffer = mock.Mock(wraps=agent._sample_from_replay_buffer)
agent.begin_episode(game.reset())


def train(steps: int) -> int:
    for _ in range(steps):
        observation, reward, ended, _ = game.step(agent.action)
        if ended:
            agent.end_episode(np.clip(reward, -1, 1))
            agent.begin_episode(game.reset())
        else:
            agent.step(np.clip(reward, -1, 1), observation)
    jax.block_until_ready(agent.online_params)
    return sample.call_count


workload.report(train, arguments.steps)
