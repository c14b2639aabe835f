"""Real processes, really killed."""

import signal
import subprocess
import time

import pytest
from helpers import CLASSIC, PROGRAM, TINY, assert_same_run, child_environment, flags, run

import dopamine_like

CASES = {
    "CartPole-v1": (CLASSIC, ["Runner.num_iterations = 30", "Runner.training_steps = 300"]),
    "Breakout": (
        ["dopamine_dqn"],  # It has sticky actions.
        [
            "Runner.num_iterations = 6",
            "Runner.max_steps_per_episode = 70",
            "Runner.training_steps = 90",
        ],
    ),
}


def start(command):
    return subprocess.Popen(
        command,
        env=child_environment(),
        stderr=subprocess.PIPE,
        text=True,
        # A shell starts background jobs with Ctrl-C ignored, and children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def wait_for(process, words):
    assert any(words in line for line in process.stderr), f"It ended without saying {words!r}."


@pytest.mark.parametrize("env", CASES)
def test_a_killed_run_ends_as_an_unbroken_one_does(tmp_path, env):
    gin_files, bindings = CASES[env]
    bindings = [*TINY, *bindings]
    command = [*PROGRAM, "train", f"--base_dir={tmp_path / 'killed'}", f"--env={env}"]
    command += flags(gin_files, bindings)
    for delay in (0, 0.13):
        with start(command) as process:
            wait_for(process, "Iteration")
            time.sleep(delay)
            process.kill()
        assert process.returncode == -signal.SIGKILL
    assert "Resuming" in run(command).stderr
    dopamine_like.train(tmp_path / "whole", env, gin_files=gin_files, gin_bindings=bindings)
    assert_same_run(tmp_path / "killed", tmp_path / "whole")


def test_a_live_run_refuses_a_second_trainer_can_be_evaluated_and_stops_on_ctrl_c(tmp_path):
    bindings = [*TINY, "Runner.num_iterations = 1000000"]
    command = [*PROGRAM, "train", f"--base_dir={tmp_path}", "--env=CartPole-v1"]
    with start(command + flags(bindings=bindings)) as process:
        try:
            wait_for(process, "Iteration")
            with pytest.raises(ValueError, match="Another process"):
                dopamine_like.train(tmp_path)
            assert len(dopamine_like.evaluate(tmp_path, episodes=3)["returns"]) == 3
            process.send_signal(signal.SIGINT)
            assert "resumes" in process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 130
