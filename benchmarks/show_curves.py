"""Prints the figures of docs/baselines.md from baselines/measured/, and draws its picture."""

import statistics
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from record_curve import MEASURED

from dopamine_like.analysis import published
from dopamine_like.analysis.records import grouped

PICTURE = MEASURED.parent.parent / "docs" / "baselines.png"
# What each label is drawn against.
MINATAR_AGENTS = {"replay_target": "dqn", "plain_loop": "dqn", "neither": "dqn_without_replay"}


class Curve(NamedTuple):
    facts: dict[str, str]
    rows: Any

    @classmethod
    def read(cls, file: Path) -> "Curve":
        lines = file.read_text().splitlines()
        facts = dict(line[2:].split(": ", 1) for line in lines if line.startswith("# "))
        rows = np.genfromtxt(lines[len(facts) :], delimiter=",", names=True, ndmin=1)
        return cls(facts | {"study": file.parent.name}, rows)

    def final_return(self) -> float:
        """The mean over the last million frames on Atari, or 100,000 steps; at most half a run."""
        is_minatar = self.facts["environment"].startswith("MinAtar")
        window = published.MINATAR_WINDOW if is_minatar else published.STEPS_PER_MILLION_FRAMES
        steps = self.rows["steps"]
        is_late = steps > steps[-1] - min(window, steps[-1] / 2)
        rows = self.rows[is_late & (self.rows["train_episodes"] > 0)]
        return float(np.average(rows["train_return"], weights=rows["train_episodes"]))

    def milestones(self) -> list[published.Milestone]:
        environment, label = self.facts["environment"], self.facts["label"]
        known = published.dopamine_ranges(environment, label)
        known += published.minatar_points(environment, MINATAR_AGENTS.get(label, ""))
        return [milestone for milestone in known if milestone.end <= self.rows["steps"][-1]]


def draw(axes: Any, seeds: list[Curve], colour: str) -> None:
    for curve in seeds:
        label = curve.facts["label"] if curve is seeds[0] else None
        axes.plot(curve.rows["steps"] / 1e6, curve.rows["train_return"], colour, label=label)
    for _, end, low, high in seeds[0].milestones():
        axes.plot([end / 1e6] * 2, [low, high], "-D", color=colour, markeredgecolor="black")


def main() -> None:
    curves = [Curve.read(file) for file in sorted(MEASURED.glob("*/*.csv"))]
    panels = grouped(curves, lambda curve: (curve.facts["study"], curve.facts["environment"]))
    panels = {key: value for key, value in panels.items() if key[0] != "sequential"}
    columns = min(3, len(panels))
    rows = -(-len(panels) // columns)
    figure = Figure((4.6 * columns, 3.4 * rows), layout="constrained")
    for place, ((study, environment), here) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(rows, columns, place, title=f"{study}: {environment}")
        axes.set(xlabel="Million steps", ylabel="Training return")
        for index, seeds in enumerate(grouped(here, lambda c: c.facts["label"]).values()):
            draw(axes, seeds, f"C{index}")
        axes.legend(fontsize="small")
    figure.savefig(PICTURE)

    print("| Study | Environment | Label | Steps | Final returns | Mean | Best evaluations |")
    print("|---" * 7 + "|")
    keys = ("study", "environment", "label")
    for names, seeds in grouped(curves, lambda c: tuple(c.facts[key] for key in keys)).items():
        finals = [curve.final_return() for curve in seeds]
        bests = [curve.rows["eval_return"].max() for curve in seeds]
        cells = [*names, f"{seeds[0].rows['steps'][-1]:,.0f}", listed(finals)]
        print("|", " | ".join([*cells, f"{statistics.fmean(finals):.1f}", listed(bests)]), "|")


def listed(values: list[float]) -> str:
    return ", ".join(f"{value:.1f}" for value in values if not np.isnan(value))


if __name__ == "__main__":
    main()
