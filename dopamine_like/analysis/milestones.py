"""Training curves over the published ranges and points for their protocol."""

import collections
import statistics
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes

from dopamine_like.analysis import curves, drawing
from dopamine_like.analysis.page import Block, Flagged, Note, Picture, Row, Section, Table
from dopamine_like.analysis.published import Milestone
from dopamine_like.analysis.records import Reference, Run, grouped

_HEADINGS = {
    "environment": "Environment",
    "experiment": "Experiment",
    "steps": "Steps",
    "runs": "Runs",
    "mean": "Mean",
    "verdict": "Against the range",
    "published_min": "Published min",
    "published_max": "Published max",
    "published_mean": "Published mean",
    "share": "Of published %",
    "published": "Published agent",
}
_RANGES = (
    "A range is the lowest to the highest of Dopamine's five runs: the mean training return in "
    "the million frames (250,000 steps) that end there. A sixth run of the same agent would lie "
    "inside two times in three."
)
_POINTS = (
    "MinAtar's points are means of 30 runs, read from a plot, so there is no range to lie inside. "
    "A run's figure is its mean training return in the 100,000 steps that end there."
)


def section(runs: list[Run], colours: dict[str, Any]) -> Section:
    title = "Against published curves"
    pairs = [(run, run.reference) for run in runs if run.reference and "train_return" in run.curves]
    if not pairs:
        return Section(title, [])
    by_panel = grouped(pairs, lambda pair: (pair[0].environment, pair[1].name))
    titles = [f"{environment}: {name.split()[0]}" for environment, name in by_panel]
    figure, panels = drawing.panels(titles, "Steps", "Training return")
    legend: dict[str, Artist] = {}
    rows: list[Row] = []
    for axes, here in zip(panels, by_panel.values(), strict=True):
        lines = grouped(here, lambda p: (p[0].experiment, p[0].curves["train_return"].protocol))
        for (experiment, protocol), seeds in lines.items():
            line = curves.band([run.curves["train_return"] for run, _ in seeds])
            label = f"{experiment}  [{protocol.label}]"
            legend[label] = curves.draw(axes, line, colours[experiment])
            labels = {"environment": seeds[0][0].environment, "experiment": experiment}
            labels["protocol"] = protocol.label
            rows += [labels | row for row in _rows([reference for _, reference in seeds])]
        legend |= _draw(axes, here[0][1], max(run.steps for run, _ in here))
    blocks: list[Block] = [
        Note(text)
        for text in dict.fromkeys(_RANGES if ref.is_range else _POINTS for _, ref in pairs)
    ]
    caption = "Training return over the published figures, up to the next milestone."
    blocks.append(Picture("milestones", caption, drawing.png(figure, title, legend)))
    for protocol, alike in grouped(rows, lambda row: row["protocol"]).items():
        blocks += [Note(f"Protocol {protocol}:"), Table("milestones", alike, _HEADINGS)]
    return Section(
        title, blocks if rows else [*blocks, Note("No run has reached a milestone yet.")]
    )


def _draw(axes: Axes, reference: Reference, steps: int) -> dict[str, Artist]:
    shown = reference.milestones[: 1 + sum(m.end < steps for m in reference.milestones)]
    _, ends, lows, highs = zip(*shown, strict=True)
    marker = "_" if reference.is_range else "D"
    style: Any = {"color": drawing.PUBLISHED, "zorder": 3}
    axes.vlines(ends, lows, highs, linewidth=1.4, **style)
    (marks,) = axes.plot(ends * 2, lows + highs, marker, markersize=6, **style)
    axes.set_xlim(left=0)
    return {f"Published {'range' if reference.is_range else 'mean'}: {reference.name}": marks}


def _rows(references: list[Reference]) -> list[Row]:
    rows, first = [], references[0]
    for milestone in first.milestones:
        values = [r.reached[milestone] for r in references if milestone in r.reached]
        if not values:
            continue
        mean = statistics.fmean(values)
        row: Row = {"steps": milestone.end, "runs": len(values), "mean": mean}
        if first.is_range:
            row |= {"published_min": milestone.low, "published_max": milestone.high}
            row["verdict"] = _verdict(values, milestone)
        else:
            share = mean / milestone.low if milestone.low else None
            row |= {"published_mean": milestone.low, "share": share}
        rows.append(row | {"published": first.name})
    return rows


def _verdict(values: list[float], milestone: Milestone) -> str:
    places = collections.Counter(
        "below" if value < milestone.low else "above" if value > milestone.high else "inside"
        for value in sorted(values)
    )
    text = ", ".join(f"{n} {place}" if len(values) > 1 else place for place, n in places.items())
    return text if set(places) == {"inside"} else Flagged(text)
