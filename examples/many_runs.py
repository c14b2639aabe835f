"""Compares DQN with and without its target network on CartPole, over two seeds.

    python examples/many_runs.py runs/many

The runs are far too short to settle the question. Raise `Runner.num_iterations` and run it again:
each goes on from where it stopped.
"""

import collections
import statistics
import sys

import dopamine_like

runs = dopamine_like.sweep(
    sys.argv[1] if len(sys.argv) > 1 else "runs/many",
    envs=["CartPole-v1"],
    seeds=[0, 1],
    gin_files=["nature_dqn", "for_classic"],
    gin_bindings=[
        "Runner.num_iterations = 1",
        "Runner.training_steps = 2000",
        "Runner.evaluation_steps = 0",
    ],
    vary=["DQNAgent.target_network = [True, False]"],
)

scores = collections.defaultdict(list)
for run in runs:
    scores[run["varied"]["DQNAgent.target_network"]].append(run["test"]["mean"])
for value, means in scores.items():
    print(f"target_network={value}: {statistics.fmean(means):.1f} over {len(means)} seeds")
