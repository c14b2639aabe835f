"""Prints the figures of docs/baselines.md from baselines/measured/, and draws its pictures."""

import statistics
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from record_curve import MEASURED

from dopamine_like.analysis import published
from dopamine_like.analysis.records import grouped

PICTURES = MEASURED.parent.parent / "docs" / "baselines"
# The column that each study's picture shows. Other studies have no picture.
DRAWN = dict.fromkeys(("atari", "stability", "gap"), "train_return") | {"rainbow": "eval_return"}
AXIS_NAMES = {"train_return": "Training return", "eval_return": "Evaluation return"}
WITHOUT_REPLAY = ("target_only", "neither")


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
        """The mean over as many last steps as a published figure takes; at most half a run."""
        is_minatar = self.facts["environment"].startswith("MinAtar")
        window = published.MINATAR_WINDOW if is_minatar else published.STEPS_PER_MILLION_FRAMES
        end = self.rows["steps"][-1]
        return self.return_between(end - min(window, end / 2), end)

    def return_between(self, start: float, end: float) -> float:
        steps = self.rows["steps"]
        rows = self.rows[(steps > start) & (steps <= end) & (self.rows["train_episodes"] > 0)]
        return float(np.average(rows["train_return"], weights=rows["train_episodes"]))

    def milestones(self) -> list[published.Milestone]:
        environment, label = self.facts["environment"], self.facts["label"]
        agent = "dqn_without_replay" if label in WITHOUT_REPLAY else "dqn"
        known = published.dopamine_ranges(environment, label)
        known += published.minatar_points(environment, agent)
        return [milestone for milestone in known if milestone.end <= self.rows["steps"][-1]]


def draw(axes: Any, curves: list[Curve], column: str) -> None:
    axes.set(xlabel="Million steps", ylabel=AXIS_NAMES[column])
    for index, (label, seeds) in enumerate(grouped(curves, lambda c: c.facts["label"]).items()):
        lines = [axes.plot(c.rows["steps"] / 1e6, c.rows[column], f"C{index}")[0] for c in seeds]
        lines[0].set_label(label)
    marks = sorted({milestone for curve in curves for milestone in curve.milestones()})
    for index, (start, end, low, high) in enumerate(marks):
        span, legend = [start / 1e6, end / 1e6], None if index else "published"
        if low == high:
            axes.plot(span, [low] * 2, "k", linewidth=3, label=legend)
            continue
        axes.fill_between(span, low, high, color="0.8", label=legend)
        for curve in curves:
            mean = curve.return_between(start, end)
            axes.plot(span, [mean] * 2, "k--", label=None if index else "our mean there")
    axes.legend(fontsize="small")


def save_picture(study: str, curves: list[Curve]) -> None:
    panels = grouped(curves, lambda curve: curve.facts["environment"])
    figure = Figure((4.8 * len(panels), 3.4), layout="constrained")
    for place, (environment, here) in enumerate(panels.items(), start=1):
        draw(figure.add_subplot(1, len(panels), place, title=environment), here, DRAWN[study])
    figure.savefig(PICTURES / f"{study}.png")


def print_table(curves: list[Curve]) -> None:
    print("| Study | Environment | Label | Steps | Training | Last evaluation | Best evaluation |")
    print("|---" * 7 + "|")
    keys = ("study", "environment", "label")
    for names, seeds in grouped(curves, lambda c: tuple(c.facts[key] for key in keys)).items():
        figures = (
            listed([curve.final_return() for curve in seeds]),
            listed([curve.rows["eval_return"][-1] for curve in seeds]),
            listed([curve.rows["eval_return"].max() for curve in seeds]),
        )
        print("|", " | ".join([*names, f"{seeds[0].rows['steps'][-1]:,.0f}", *figures]), "|")


def listed(values: list[float]) -> str:
    if np.isnan(values).any():
        return ""
    return f"{', '.join(f'{value:.2f}' for value in values)}; mean {statistics.fmean(values):.2f}"


def main() -> None:
    PICTURES.mkdir(exist_ok=True)
    curves = [Curve.read(file) for file in sorted(MEASURED.glob("*/*.csv"))]
    for study, own in grouped(curves, lambda curve: curve.facts["study"]).items():
        if study in DRAWN:
            save_picture(study, own)
    print_table(curves)


if __name__ == "__main__":
    main()
