"""Times a preset through the public `train` call, by the speed in its own metrics."""

import math
import tempfile

import workload

import dopamine_like


def timed_iteration(preset: str, game: str, steps: int, warmup: int) -> tuple[int, int, float]:
    """Returns the steps, updates and seconds of an iteration after warm-up and compilation."""
    untimed = warmup + workload.UNTIMED_STEPS - workload.WARMUP_STEPS
    past_warmup = [
        f"Runner.training_steps = {steps}",
        f"Runner.num_iterations = {math.ceil(untimed / steps) + 1}",
        "Runner.evaluation_steps = 0",
        f"DQNAgent.min_replay_history = {warmup}",
        "DQNAgent.epsilon_decay_period = 0",
    ]
    with tempfile.TemporaryDirectory() as folder:
        *_, before, last = dopamine_like.train(
            folder, game, gin_files=preset, gin_bindings=past_warmup
        )
    taken = last["steps"] - before["steps"]
    return taken, last["updates"] - before["updates"], taken / last["steps_per_second"]


if __name__ == "__main__":
    arguments = workload.arguments()
    timed = timed_iteration(
        arguments.preset, arguments.game, arguments.steps, workload.WARMUP_STEPS
    )
    workload.report_speed(*timed)
