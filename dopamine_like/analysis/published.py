"""Published Atari scores, from the tables in `baselines/`."""

import csv
import functools
import importlib.resources
from typing import NamedTuple


class Score(NamedTuple):
    agent: str
    score: float
    protocol: str
    source: str


def to_compare(game: str, protocol: str, agent: str | None) -> list[Score]:
    """Returns the scores of `agent`, a human and random play, as far as they are published."""
    found = (_find(game, protocol, name) for name in (agent, "human", "random"))
    return [score for score in found if score]


def human_normalized(game: str, protocol: str, score: float) -> float | None:
    """Puts `score` on the scale where random play is 0 and the human tester is 1."""
    human, random = _find(game, protocol, "human"), _find(game, protocol, "random")
    if not (human and random):
        return None
    return (score - random.score) / (human.score - random.score)


def _find(game: str, protocol: str, agent: str | None) -> Score | None:
    """Prefers the same protocol, then the 30-minute one that most papers use."""
    scores = [score for score in _scores().get(game, []) if score.agent == agent]
    return max(scores, key=lambda s: (s.protocol == protocol, s.protocol == "noop"), default=None)


@functools.cache
def _scores() -> dict[str, list[Score]]:
    table = importlib.resources.files("dopamine_like.baselines") / "atari_scores.csv"
    by_game: dict[str, list[Score]] = {}
    for row in csv.DictReader(table.read_text(encoding="utf-8").splitlines()):
        score = Score(row["agent"], float(row["score"]), row["protocol"], row["source"])
        by_game.setdefault(row["game"], []).append(score)
    return by_game
