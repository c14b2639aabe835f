"""The run folder's format version, and how older folders are read. docs/runs.md describes both.

Each file is judged by its own content, since a kill can leave a folder of mixed versions.
"""

import numpy as np

from dopamine_like.environments import names
from dopamine_like.experiment import gin_source
from dopamine_like.experiment.gin_source import Statement
from dopamine_like.experiment.snapshots import Snapshot

VERSION = 2

_STAMP = "format_version"
_HOW_FORMAT_1_READ_OBSERVATIONS = """
GymEnvironment.action_mask = False
GymEnvironment.split_observations = False
"""


def stamped(checkpoint: Snapshot) -> Snapshot:
    return checkpoint | {_STAMP: np.array(VERSION)}


def current(checkpoint: Snapshot) -> Snapshot:
    """Returns a checkpoint's leaves as this version has them."""
    if checkpoint.pop(_STAMP, None) is None:  # Format 1 saved only between iterations.
        checkpoint["iteration/scores"] = np.array(b"[]")
        checkpoint["iteration/training_seconds"] = np.array(b"0")
        checkpoint["iteration/seconds"] = np.array(b"0")
        if "trainer/replay/heads" in checkpoint:
            checkpoint["trainer/filling_since"] = np.array(b"0")
    return checkpoint


def current_config(statements: list[Statement]) -> list[Statement]:
    """Format 1 knew no masks, and flattened any Dict or Tuple. Its networks were built for that."""
    values = gin_source.values(statements)
    if "GymEnvironment.action_mask" in values or names.atari_game(
        str(values.get("Runner.environment"))
    ):
        return statements
    return [*gin_source.from_text(_HOW_FORMAT_1_READ_OBSERVATIONS, "config.gin"), *statements]
