"""The work that every system is timed on, and the stopwatch. It imports no peer and no library.

Nature DQN after its warm-up: VALID padding, centred RMSProp, Huber loss. Or six-part Rainbow on
the same convolutions, with Adam.
"""

import argparse
import time
from collections.abc import Callable

BATCH_SIZE = 32
UPDATE_PERIOD = 4  # steps
TARGET_PERIOD = 10_000  # steps
EPSILON = 0.1
GAMMA = 0.99
NUM_ENVS = 8  # For the systems that can step several.
CAPACITY = 20_000  # steps
WARMUP_STEPS = 1_024
UNTIMED_STEPS = 1_536  # The warm-up, and then enough updates to compile everything.
LEARNING_RATE, DECAY, RMSPROP_EPSILON = 2.5e-4, 0.95, 0.01 / 32**2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--preset", choices=("nature_dqn", "rainbow"), default="nature_dqn")
    parser.add_argument("--game", default="pong", help="An ALE ROM name.")
    parser.add_argument("--steps", type=int, default=2_048, help="Timed steps in each run.")


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    add_arguments(parser)
    return parser.parse_args()


def ale_name(game: str) -> str:
    return game.title().replace("_", "")


def report(train: Callable[[int], int], steps: int) -> None:
    """Prints steps per second. `train(steps)` returns the updates made so far, once they end."""
    updates_before = train(UNTIMED_STEPS)
    started = time.perf_counter()
    updates = train(steps) - updates_before
    report_speed(steps, updates, time.perf_counter() - started)


def report_speed(steps: int, updates: int, seconds: float) -> None:
    if abs(updates * UPDATE_PERIOD - steps) > 0.02 * steps:
        raise SystemExit(f"{updates} updates in {steps} steps is not the agreed work.")
    print(steps / seconds)
