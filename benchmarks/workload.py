"""The work that every system is timed on, and the stopwatch. It imports no peer and no library.

Each is a preset's network, batch and updates per step, after its warm-up.
"""

import argparse
import time
from collections.abc import Callable
from typing import NamedTuple

BATCH_SIZE = 32
TARGET_PERIOD = 10_000  # steps
EPSILON = 0.1
GAMMA = 0.99
CAPACITY = 20_000  # steps
LEARNING_RATE, DECAY, RMSPROP_EPSILON = 2.5e-4, 0.95, 0.01 / 32**2


class Work(NamedTuple):
    gin_files: tuple[str, ...]
    peers: tuple[str, ...]
    steps: int  # Timed.
    update_period: int | None = 4  # Steps. None only plays.
    warmup: int = 1_024  # Steps.
    env: str = "pong"
    num_envs: int = 8  # For the systems that can step several.

    @property
    def untimed(self) -> int:
        """The warm-up, and then enough updates to compile everything."""
        return self.warmup + self.steps // 4


_ALL = ("tf_agents", "stable_baselines3", "dopamine")
_SB3 = ("stable_baselines3",)
WORKS = {
    "nature_dqn": Work(("nature_dqn",), _ALL, 2_048),
    "rainbow": Work(("rainbow",), ("dopamine",), 768, warmup=512),
    "c51": Work(("c51",), ("dopamine",), 1_024, warmup=512),
    "qr_dqn": Work(("qr_dqn",), ("dopamine",), 1_024, warmup=512),
    "iqn": Work(("iqn",), ("dopamine",), 128, warmup=96),
    "drqn": Work(("drqn",), ("tf_agents",), 32, update_period=1, warmup=120),
    "cartpole": Work(("nature_dqn", "for_classic"), _SB3, 8_192, 2, env="CartPole-v1"),
    "minatar": Work(("nature_dqn", "for_minatar"), _SB3, 3_200, 1, env="MinAtar/Breakout-v0"),
    "a3c": Work(("a3c",), _SB3, 6_400, update_period=5, warmup=0, num_envs=16),
    "a3c_two": Work(("a3c",), _SB3, 4_000, update_period=5, warmup=0, num_envs=2),
    "evaluation": Work(("nature_dqn",), _ALL, 6_000, None, warmup=0, num_envs=10),
}


def arguments() -> tuple[str, Work]:
    parser = argparse.ArgumentParser()
    parser.add_argument("work", choices=WORKS)
    parser.add_argument("--game", help="An ALE ROM name, in place of pong.")
    given = parser.parse_args()
    work = WORKS[given.work]
    return given.work, work._replace(env=given.game) if given.game and work.env == "pong" else work


def ale_name(game: str) -> str:
    return game.title().replace("_", "")


def report(train: Callable[[int], int], work: Work) -> None:
    """Prints steps per second. `train(steps)` returns the updates made so far, once they end."""
    updates_before = train(work.untimed)
    started = time.perf_counter()
    updates = train(work.steps) - updates_before
    report_speed(work, work.steps, updates, time.perf_counter() - started)


def report_speed(work: Work, steps: int, updates: int, seconds: float) -> None:
    agreed = steps / work.update_period if work.update_period else 0
    if abs(updates - agreed) > 0.02 * agreed:
        raise SystemExit(f"{updates} updates in {steps} steps is not the agreed work.")
    print(steps / seconds)
