"""Saves the result of one update, from fixed weights and data. Arguments: a file, a preset."""

import sys

import numpy as np
from helpers import configured, started

from dopamine_like import backend
from dopamine_like.agents import DQNAgent

BINDINGS = [
    "Compute.precision = 'float32'",
    "ReplayMemory.capacity = 100",
    "DQNAgent.min_replay_history = 96",
    "DQNAgent.updates_per_block = 1",
    "DQNAgent.overlap = False",
    "DQNAgent.epsilon_train = 1",
]

with configured(*BINDINGS, gin_files=[sys.argv[2]]), started("pong") as environments:
    agent, rng = DQNAgent(environments.spec, 0), np.random.default_rng(0)
    before = [rng.normal(0, 0.03, w.shape).astype(np.float32) for w in agent.online.weights]
    for weight, value in zip(agent.online.weights, before, strict=True):
        weight.assign(value)
    trainer = agent.trainer(1)
    for _ in range(100):
        trainer.observe(
            environments.step(trainer.act(environments.observation, environments.first))
        )
    change = [
        (new.numpy() - old).ravel() for new, old in zip(agent.online.weights, before, strict=True)
    ]
    np.savez(
        sys.argv[1], backend=backend.NAME, change=np.concatenate(change), **trainer.statistics()
    )
