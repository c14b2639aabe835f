"""Reads metrics.csv and episodes.csv, even while a run writes them."""

import contextlib
import csv
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dopamine_like.errors import UserError
from dopamine_like.experiment.files import DamagedFileError

# An agent may log anything, so other columns are left unread.
_REQUIRED = ("steps", "train_return", "eval_return")
_OPTIONAL = ("train_episodes", "value_error")


def metrics(folder: Path) -> dict[str, np.ndarray]:
    """Returns a column for each metric, with NaN where there is no finite value."""
    file = folder / "metrics.csv"
    if not file.exists():
        raise UserError("It has no metrics.csv yet.")
    with _rows(file) as rows:
        header, *body = rows
        texts = dict(zip(header, zip(*body, strict=True), strict=True))
        texts = dict.fromkeys(_OPTIONAL, ("",) * len(body)) | texts
        columns = {
            name: np.array([float(text or "nan") for text in texts[name]])
            for name in _REQUIRED + _OPTIONAL
        }
        for column in columns.values():
            column[np.isinf(column)] = np.nan
        if not (np.diff(columns["steps"], prepend=0) > 0).all():
            raise ValueError("The steps do not rise.")
    return columns


def training_episodes(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """Returns the step at which each episode ended, and its return."""
    with _rows(folder / "episodes.csv") as rows:
        header = next(rows, [])
        phase, steps, score = map(header.index, ("phase", "steps", "return"))
        episodes = [
            (float(row[steps]), float(row[score]))
            for row in rows
            if len(row) == len(header) and row[phase] == "train"  # The last may be half written.
        ]
    ends, returns = np.reshape(episodes, (-1, 2)).T
    return ends, returns


@contextlib.contextmanager
def _rows(file: Path) -> Iterator[Iterator[list[str]]]:
    try:
        with file.open(encoding="utf-8-sig", newline="") as text:
            yield (row for row in csv.reader(text) if "".join(row).strip())
    except (OSError, ValueError, KeyError, csv.Error) as error:
        raise DamagedFileError(f"{file} is missing or damaged.") from error
