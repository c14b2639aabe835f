"""Checks what an environment's `reset` and `step` return. `FrameCodec` checks the observation."""

from typing import Any

import numpy as np

from dopamine_like.environments import boxes
from dopamine_like.environments.frames import shown
from dopamine_like.errors import TrainingError, UserError

_FLAGS = frozenset({bool, np.bool_})
_NUMBERS = frozenset({float, int, np.float64, np.float32, np.int64})
_LARGEST = float(boxes.LARGEST)


def of_reset(outcome: Any) -> tuple[Any, dict[str, Any]]:
    if not (isinstance(outcome, tuple) and len(outcome) == 2 and isinstance(outcome[1], dict)):
        raise UserError("The environment's reset must return (observation, info).")
    return outcome


def of_step(outcome: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
    try:
        observation, reward, terminated, truncated, info = outcome
    except (TypeError, ValueError):
        raise UserError(
            "The environment's step must return (observation, reward, terminated, truncated, "
            "info), as in Gymnasium."
        ) from None
    # The usual types are passed first, since this runs at every step.
    reward = float(reward) if type(reward) in _NUMBERS else _number(reward, "The reward")
    if not abs(reward) <= _LARGEST:
        raise wrong(f"The reward is {reward}, which is not finite in float32.")
    if type(terminated) not in _FLAGS or type(truncated) not in _FLAGS:
        terminated, truncated = _flag(terminated, "`terminated`"), _flag(truncated, "`truncated`")
    if not isinstance(info, dict):
        raise wrong(f"The info is {shown(info)}, and not a dict.")
    return observation, reward, terminated, truncated, info


def wrong(fault: str) -> TrainingError:
    return TrainingError(f"The environment's output is wrong. {fault}")


def _number(value: Any, name: str, expected: str = "one number") -> float:
    try:
        if not isinstance(number := np.asarray(value).item(), str):
            return float(number)
    except (TypeError, ValueError):
        pass
    raise wrong(f"{name} is {shown(value)}, and not {expected}.")


def _flag(value: Any, name: str) -> bool:
    if (number := _number(value, name, "True or False")) not in (0, 1):
        raise wrong(f"{name} is {shown(value)}, and not True or False.")
    return bool(number)
