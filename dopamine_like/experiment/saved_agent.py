"""Brings a run's agent back from its config and weights alone."""

import contextlib
import os
from collections.abc import Iterator
from typing import NamedTuple

from dopamine_like.environments.batch import Environments
from dopamine_like.experiment import config, gin_source
from dopamine_like.experiment.gin_source import Statement
from dopamine_like.experiment.protocol import Evaluation
from dopamine_like.experiment.run_folder import RunFolder
from dopamine_like.experiment.runner import Runner
from dopamine_like.interfaces import Agent


class SavedAgent(NamedTuple):
    agent: Agent
    environments: Environments  # Set up for the final test.
    runner: Runner
    evaluation: Evaluation


@contextlib.contextmanager
def opened(
    base_dir: str | os.PathLike[str], overrides: list[Statement], trust_code: bool
) -> Iterator[SavedAgent]:
    folder = RunFolder(base_dir)
    statements = config.not_users(folder.saved_config(trust_code))
    if gin_source.values(statements).get("Compute.precision") == "bfloat16":
        statements += config.defaults("Compute.precision = 'auto'")  # This machine may lack it.
    statements += config.defaults("Compute.eager = False") + overrides
    with config.in_force(statements):
        runner, evaluation = Runner(), Evaluation()
        num_envs = min(evaluation.num_envs, evaluation.episodes)
        limit = evaluation.step_limit(runner.max_steps_per_episode)
        with runner.test_environments(num_envs, limit) as environments:
            agent = runner.new_agent(environments.spec)
            config.check_all_used(statements, agent.idle_bindings())
            folder.load_weights(evaluation.checkpoint, agent.weights())
            yield SavedAgent(agent, environments, runner, evaluation)
