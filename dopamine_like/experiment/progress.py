"""What a person watching a run sees, all on stderr."""

import collections
import statistics
import sys

import tqdm

from dopamine_like.experiment.logs import Row

_RECENT_EPISODES = 20
_SECONDS_BETWEEN_DRAWS = {"terminal": 0.5, "file": 60}


def say(message: str) -> None:
    tqdm.tqdm.write(message, file=sys.stderr)


def bar(total: int, unit: str, done: int = 0) -> tqdm.tqdm:
    return tqdm.tqdm(
        total=total,
        initial=done,
        unit=unit,
        unit_scale=total >= 1000,
        file=sys.stderr,
        dynamic_ncols=True,
        leave=False,
        miniters=1,
        smoothing=0.05,
        mininterval=_SECONDS_BETWEEN_DRAWS["terminal" if sys.stderr.isatty() else "file"],
    )


class TrainingProgress:
    """A bar with speed, recent score and time left, and a line for each iteration."""

    def __init__(self, total_steps: int, steps_done: int) -> None:
        self._bar = bar(total_steps, "step", steps_done)
        self._recent: collections.deque[float] = collections.deque(maxlen=_RECENT_EPISODES)

    def advance(self, steps: int, scores: list[float]) -> None:
        if scores:
            self._recent.extend(scores)
            self._bar.set_postfix_str(f"score {statistics.fmean(self._recent):.1f}", refresh=False)
        self._bar.update(min(steps, self._bar.total - self._bar.n))

    def report(self, row: Row) -> None:
        parts = [f"{row['steps']:,} steps", f"{row['steps_per_second']:,.0f} steps/s"]
        parts += [
            f"{phase} return {row[f'{phase}_return']:.1f}"
            for phase in ("train", "eval")
            if row[f"{phase}_return"] is not None
        ]
        say(f"Iteration {row['iteration']}: {', '.join(parts)}")

    def close(self) -> None:
        self._bar.close()
