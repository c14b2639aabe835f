"""metrics.csv and episodes.csv, kept in step with the checkpoints."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from dopamine_like import state
from dopamine_like.environments.batch import Episode
from dopamine_like.experiment import files

Row = dict[str, Any]

_LEADING_METRICS = (
    "iteration",
    "steps",
    "updates",
    "train_return",
    "eval_return",
    "loss",
    "steps_per_second",
)
_EPISODE_COLUMNS = ("phase", "steps", "seconds", "return", "length")


class MetricsLog:
    """A row per iteration. The rows live in the checkpoint, and the file is written from them."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / "metrics.csv"
        self.rows: list[Row] = []

    def write(self) -> None:
        columns = dict.fromkeys([*_LEADING_METRICS, *(name for row in self.rows for name in row)])
        table = [columns, *([row.get(name) for name in columns] for row in self.rows)]
        files.write_text(self._file, _as_csv(table))

    def state(self) -> state.Tree:
        return state.attributes(self, "rows")


class EpisodeLog:
    """A row per episode. The checkpoint holds only the file's length, and a resume cuts it back."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / "episodes.csv"
        self._length = 0
        self._waiting: list[tuple[Any, ...]] = []

    def add(self, phase: str, steps: int, seconds: float, episode: Episode) -> None:
        self._waiting.append((phase, steps, round(seconds, 3), episode.score, episode.length))

    def write(self) -> None:
        with files.durably_open(self._file, "ab") as file:
            kept = min(self._length, file.tell())
            file.truncate(kept)
            header = [] if kept else [_EPISODE_COLUMNS]
            file.write(_as_csv([*header, *self._waiting]).encode())
        self._length, self._waiting = self._file.stat().st_size, []

    def state(self) -> state.Tree:
        return state.attributes(self, "_length")


def _as_csv(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()
