"""Draws which methods converge, with a table, linear features and a network, from 24 real runs.

python convergence.py runs/convergence
"""

import argparse
import csv
import itertools
from pathlib import Path

from matplotlib.figure import Figure

import dopamine_like
from dopamine_like.errors import TrainingError

METHODS = {
    "Monte Carlo": "linear_mc",
    "TD": "linear_td",
    "Sarsa": "linear_sarsa",
    "Q-learning": "linear_q",
}
NETWORK = [
    "LinearAgent.network = @QNetwork()",
    "dense_torso.units = (32,)",
    "QNetwork.hidden_units = 0",
]
# Random play, so that each method has fixed true values to reach.
WALK = [
    "Runner.environment = 'RandomWalk-v0'",
    "GymEnvironment.arguments = {'states': 40, 'reach': 8}",
    "LinearAgent.gamma = 0.9",
    "LinearAgent.behaviour = (0.5, 0.5)",
    "LinearAgent.step_size_halving = 200",
]
TASKS = {
    "Random walk": {
        "Table": [*WALK, "LinearAgent.step_size = 0.1"],
        "Linear": [*WALK, "LinearAgent.features = @Fourier()", "LinearAgent.step_size = 0.02"],
        "Network": [
            *WALK,
            *NETWORK,
            "LinearAgent.features = @Fourier()",
            "LinearAgent.step_size = 0.03",
        ],
    },
    "Baird's example": {
        "Table": [
            "LinearAgent.features = @OneHot()",
            "LinearAgent.initial_weights = 10",
        ],
        "Linear": [],
        "Network": NETWORK,
    },
}
ON_POLICY = "LinearAgent.policy_to_predict = (0.857142857, 0.142857143)"
ITERATIONS = 30


def errors(folder, task, method, holder, steps):
    """Returns the steps, the error after each, and whether the run ended by diverging."""
    files, bindings = [METHODS[method]], list(TASKS[task][holder])
    if task == "Baird's example":
        files.append("for_baird")
        # TD's importance weight of 7 would otherwise give it seven times the others' step.
        step = (0.5 if holder == "Table" else 0.01) / (7 if method == "TD" else 1)
        bindings += [f"LinearAgent.step_size = {step}"]
        bindings += [ON_POLICY] if method == "Monte Carlo" else []
    bindings += [
        f"Runner.num_iterations = {ITERATIONS}",
        f"Runner.training_steps = {steps // ITERATIONS}",
        "Runner.evaluation_steps = 0",
    ]
    diverged = False
    try:
        dopamine_like.train(folder, gin_files=files, gin_bindings=bindings)
    except TrainingError as error:
        if "diverged" not in error.message:
            raise
        diverged = True
    metrics = folder / "metrics.csv"
    rows = list(csv.DictReader(metrics.read_text().splitlines())) if metrics.exists() else []
    return [int(r["steps"]) for r in rows], [float(r["value_error"]) for r in rows], diverged


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=30_000, help="In each run.")
    parser.add_argument("--holders", nargs="+", default=["Table", "Linear", "Network"])
    arguments = parser.parse_args()

    figure = Figure(figsize=(10, 6.5), layout="constrained")
    panels = figure.subplots(
        len(arguments.holders), len(METHODS), sharex=True, sharey=True, squeeze=False
    )
    cells = itertools.product(arguments.holders, METHODS)
    for panel, (holder, method) in zip(panels.flat, cells, strict=True):
        for number, task in enumerate(TASKS):
            folder = arguments.folder / f"{METHODS[method]}-{holder}-{number}"
            steps, error, diverged = errors(folder, task, method, holder, arguments.steps)
            panel.semilogy(steps, error, ".-", markersize=3, label=task)
            if diverged:
                by = (len(steps) + 1) * (arguments.steps // ITERATIONS)
                note = f"diverged within\n{by:,} steps"
                panel.text(0.95, 0.75, note, color="C1", ha="right", transform=panel.transAxes)
        panel.set(title=f"{method}, {holder.lower()}", ylim=(1e-3, 1e5))
        panel.grid(alpha=0.3)
    figure.supxlabel("Steps")
    figure.supylabel("Root mean square error against the true values")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    figure.savefig(arguments.folder / "convergence.png", dpi=90)
    print(f"Wrote {arguments.folder / 'convergence.png'}")


if __name__ == "__main__":
    main()
