"""Times Stable-Baselines3's DQN."""

import ale_py  # noqa: F401  Registers the games.
import torch
import workload
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import VecFrameStack

arguments = workload.arguments()
games = make_atari_env(f"{workload.ale_name(arguments.game)}NoFrameskip-v4", workload.NUM_ENVS)
model = DQN(
    "CnnPolicy",
    VecFrameStack(games, 4),
    learning_rate=workload.LEARNING_RATE,
    buffer_size=workload.CAPACITY,
    learning_starts=workload.WARMUP_STEPS,
    batch_size=workload.BATCH_SIZE,
    gamma=workload.GAMMA,
    train_freq=1,
    gradient_steps=workload.NUM_ENVS // workload.UPDATE_PERIOD,
    target_update_interval=workload.TARGET_PERIOD,
    exploration_initial_eps=workload.EPSILON,
    exploration_final_eps=workload.EPSILON,
    policy_kwargs={
        "optimizer_class": torch.optim.RMSprop,
        "optimizer_kwargs": {"alpha": workload.DECAY, "centered": True, "eps": 0.01 / 32},
    },
)


def train(steps: int) -> int:
    model.learn(steps, reset_num_timesteps=False)
    return model._n_updates


workload.report(train, arguments.steps)
