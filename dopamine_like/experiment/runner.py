"""Runs iterations: train, evaluate, checkpoint, log."""

import contextlib
import dataclasses
import statistics
import time
from collections.abc import Callable

import gin
import numpy as np

from dopamine_like import seeds, state
from dopamine_like.environments.batch import Environments
from dopamine_like.errors import UserError
from dopamine_like.experiment import progress, snapshots
from dopamine_like.experiment.checkpoints import Checkpointer
from dopamine_like.experiment.logs import EpisodeLog, MetricsLog, Row
from dopamine_like.experiment.play import play
from dopamine_like.experiment.protocol import Evaluation
from dopamine_like.experiment.run_folder import RunFolder
from dopamine_like.experiment.tensorboard_log import TensorBoardLog
from dopamine_like.interfaces import Agent, Spec
from dopamine_like.settings import Count, Fraction, PositiveCount


@gin.configurable
@dataclasses.dataclass(frozen=True)
class Runner:
    """An experiment's plan. Steps are summed over environments.

    Attributes:
        training_steps: Steps per iteration. Episodes carry on across iterations.
        evaluation_steps: Steps of evaluation per iteration, rounded up to whole episodes.
        clip_rewards: The agent learns from rewards clipped to [-1, 1]. Scores are never clipped.
        training_flicker: The chance that an observation is blanked.
        evaluation_flicker: The same in evaluation. None takes training's.
    """

    agent: Callable[[Spec, int], Agent] = gin.REQUIRED
    environment: str = gin.REQUIRED
    seed: Count = 0
    num_iterations: PositiveCount = 200
    training_steps: PositiveCount = 250_000
    evaluation_steps: Count = 125_000
    max_steps_per_episode: PositiveCount = 27_000
    num_envs: PositiveCount = 8
    clip_rewards: bool = False
    training_flicker: Fraction = 0.0
    evaluation_flicker: Fraction | None = None

    @property
    def test_flicker(self) -> float:
        return self.training_flicker if self.evaluation_flicker is None else self.evaluation_flicker

    def training_environments(self) -> contextlib.closing[Environments]:
        return self._environments(self.num_envs, self.max_steps_per_episode, self.training_flicker)

    def test_environments(self, num_envs: int, max_steps: int) -> contextlib.closing[Environments]:
        return self._environments(num_envs, max_steps, self.test_flicker)

    def _environments(
        self, num_envs: int, max_steps: int, flicker: float
    ) -> contextlib.closing[Environments]:
        return contextlib.closing(Environments(self.environment, num_envs, max_steps, flicker))


class Run:
    """A Runner's plan under way. Building it touches no file; `cleanup` closes what it opens."""

    def __init__(self, runner: Runner, folder: RunFolder, cleanup: contextlib.ExitStack) -> None:
        self._runner, self._folder, self._cleanup = runner, folder, cleanup
        self._environments = cleanup.enter_context(runner.training_environments())
        self.agent = runner.agent(self._environments.spec, runner.seed)
        self.trainer = self.agent.trainer(runner.num_envs)
        cleanup.callback(self.trainer.close)
        self._test_environments: Environments | None = None
        self._metrics, self._episodes = MetricsLog(folder.path), EpisodeLog(folder.path)
        self._best_weights = snapshots.take(self.agent.weights())
        self._best_score: float | None = None
        self._steps = 0

    def state(self) -> state.Tree:
        return {
            "environments": self._environments.state(),
            "trainer": self.trainer.state(),
            "metrics": self._metrics.state(),
            "episodes": self._episodes.state(),
            "best_weights": self._best_weights,
            **state.attributes(self, "_best_score", "_steps"),
        }

    def begin(self) -> None:
        """Starts the environments, and goes to the last checkpoint if there is one."""
        stream = seeds.Stream.TRAINING
        self._environments.start(seeds.generator(self._runner.seed, stream), stream)
        self._checkpointer = Checkpointer(self._folder.checkpoints, self.state())
        if self._checkpointer.restore(warn=progress.say):
            self._publish()
            if not self.is_complete():
                self._resume_episodes()
        elif self._folder.has_progress():
            raise UserError(
                f"{self._folder.checkpoints} has weights but no checkpoint to resume from. "
                "They can still be evaluated. To start again, choose another base_dir."
            )
        self._episodes.write()

    def is_complete(self) -> bool:
        return len(self._metrics.rows) >= self._runner.num_iterations

    def complete(self, config_text: str) -> list[Row]:
        """Runs the iterations that are left."""
        runner = self._runner
        rows = self._metrics.rows
        self._started = time.monotonic() - (rows[-1]["seconds"] if rows else 0)
        board = TensorBoardLog(self._folder.path / "tensorboard", config_text)
        self._cleanup.callback(board.close)
        for row in rows:
            board.add(row)
        total_steps = runner.num_iterations * runner.training_steps
        with contextlib.closing(progress.TrainingProgress(total_steps, self._steps)) as display:
            for iteration in range(len(rows), runner.num_iterations):
                rows.append(self._iterate(iteration, display))
                self._episodes.write()
                self._checkpointer.save(iteration)
                self._publish()
                board.add(rows[-1])
                display.report(rows[-1])
        return rows

    def _resume_episodes(self) -> None:
        progress.say(f"Resuming at step {self._steps:,}.")
        if strayed := self._environments.resume():
            progress.say(
                f"The environment is not deterministic: {strayed} of its copies did not repeat "
                "their episode, and start a new one."
            )

    def _iterate(self, iteration: int, display: progress.TrainingProgress) -> Row:
        steps_before, started = self._steps, time.perf_counter()
        train_scores = self._train((iteration + 1) * self._runner.training_steps, display)
        speed = (self._steps - steps_before) / (time.perf_counter() - started)
        eval_scores = self._evaluate(iteration) if self._runner.evaluation_steps else []
        self._keep_if_best(_mean(eval_scores))
        return {
            "iteration": iteration,
            "steps": self._steps,
            "train_return": _mean(train_scores),
            "eval_return": _mean(eval_scores),
            "steps_per_second": round(speed, 2),
            "train_episodes": len(train_scores),
            "eval_episodes": len(eval_scores),
            "seconds": round(self._seconds(), 3),
            "unix_time": round(time.time(), 3),
            **self.trainer.statistics(),
        }

    def _train(self, until_step: int, display: progress.TrainingProgress) -> list[float]:
        environments, trainer, scores = self._environments, self.trainer, []
        while self._steps < until_step:
            step = environments.step(trainer.act(environments.observation, environments.first))
            if self._runner.clip_rewards:
                step = step._replace(reward=np.clip(step.reward, -1, 1))
            trainer.observe(step)
            self._steps += environments.num_envs
            for episode in environments.finished:
                self._episodes.add("train", self._steps, self._seconds(), episode)
                scores.append(episode.score)
            display.advance(environments.num_envs, [e.score for e in environments.finished])
        trainer.settle()
        return scores

    def _evaluate(self, iteration: int) -> list[float]:
        if self._test_environments is None:
            opened = self._runner.test_environments(
                Evaluation().num_envs, self._runner.max_steps_per_episode
            )
            self._test_environments = self._cleanup.enter_context(opened)
        stream, scores = seeds.Stream.PERIODIC_EVALUATION, []
        rng = seeds.generator(self._runner.seed, stream, iteration)
        budget = self._runner.evaluation_steps
        for episode in play(self.agent, self._test_environments, rng, stream, steps=budget):
            self._episodes.add("eval", self._steps, self._seconds(), episode)
            scores.append(episode.score)
        return scores

    def _keep_if_best(self, score: float | None) -> None:
        """The latest wins a tie, and stands in for the best until there is an evaluation."""
        if self._best_score is None or (score is not None and score >= self._best_score):
            self._best_score = score
            weights = snapshots.take(self.agent.weights())
            snapshots.put_back(self._best_weights, weights, source="The network")

    def _publish(self) -> None:
        """Writes the files that derive from the checkpoint."""
        self._folder.save_weights("best", self._best_weights)
        self._folder.save_weights("last", snapshots.take(self.agent.weights()))
        self._metrics.write()

    def _seconds(self) -> float:
        return time.monotonic() - self._started


def _mean(scores: list[float]) -> float | None:
    return statistics.fmean(scores) if scores else None
