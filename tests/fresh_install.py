"""Uses each of the package's requirements once. fresh_install.sh runs it in an empty folder."""

import platform
from importlib import metadata
from pathlib import Path

from dopamine_like.cli.main import main

TINY = [
    "Runner.num_iterations = 1",
    "Runner.training_steps = 96",
    "Runner.max_steps_per_episode = 20",
    "Runner.num_envs = 2",
    "Evaluation.num_envs = 2",
    "DQNAgent.min_replay_history = 32",
    "DQNAgent.updates_per_block = 1",
    "ReplayMemory.capacity = 200",
]
TRAIN = ["train", *(f"--gin_bindings={binding}" for binding in TINY)]
IN_PROCESSES = [
    "--gin_bindings=GymEnvironment.processes=1",
    "--gin_bindings=Runner.evaluation_steps=2",
]

for command in [
    [*TRAIN, "--base_dir=runs/pong", "--gin_files=quick_pong"],
    ["evaluate", "--base_dir=runs/pong", "--episodes=1", "--video=pong.gif"],
    [*TRAIN, "--base_dir=runs/cartpole", "--env=CartPole-v1", *IN_PROCESSES],
    ["report", "runs", "--out=report.html"],
]:
    assert main(command) == 0, command
assert Path("pong.gif").stat().st_size and "CartPole-v1" in Path("report.html").read_text()

versions = [f"{name} {metadata.version(name)}" for name in ("tensorflow", "numpy", "numba")]
print(f"A fresh install works on Python {platform.python_version()}, with {', '.join(versions)}.")
