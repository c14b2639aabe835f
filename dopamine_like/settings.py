"""Types for Gin parameters. A binding is checked against its annotation as the config loads."""

import dataclasses
import math
import types
import typing
from collections.abc import Callable
from typing import Annotated, Any, Literal


@dataclasses.dataclass(frozen=True)
class Bounds:
    description: str
    holds: Callable[[float], bool]


@dataclasses.dataclass(frozen=True)
class IdleIf:
    """Says why a field may have no effect, for the message that refuses its binding.

    It decides nothing. A dataclass with such a field is watched while a run is built, and whichever
    of its fields are not read have no effect. So it must read each then, and only where it counts.
    """

    reason: str


Count = Annotated[int, Bounds("a whole number, 0 or more", lambda x: x >= 0)]
PositiveCount = Annotated[int, Bounds("a whole number, 1 or more", lambda x: x >= 1)]
Fraction = Annotated[float, Bounds("a number from 0 to 1", lambda x: 0 <= x <= 1)]
Decay = Annotated[float, Bounds("a number from 0 to just under 1", lambda x: 0 <= x < 1)]
Positive = Annotated[float, Bounds("a number above 0", lambda x: x > 0)]
NonNegative = Annotated[float, Bounds("a number, 0 or more", lambda x: x >= 0)]

_OWN_PARTS = ("dopamine_like.", "keras.")  # Annotations from elsewhere accept anything.
_PLAIN = {
    bool: "True or False",
    int: "a whole number",
    float: "a number",
    str: "a string in quotes",
    types.NoneType: "None",
}


class MismatchError(ValueError):
    """A value that does not fit its annotation. The message says what would."""


@dataclasses.dataclass(frozen=True)
class Call:
    """Stands for the result of `@function()`, which is not known until it is needed."""

    function: Any

    def may_give(self, kind: type) -> bool:
        is_class = isinstance(self.function, type)
        gives = self.function if is_class else self.function.__annotations__.get("return")
        return not isinstance(gives, type) or issubclass(gives, kind)


def conform(value: Any, annotation: Any) -> Any:
    """Returns `value` as the annotated type, so 1e6 becomes a count and 1 a rate."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        kind, note = arguments[:2]
        return _conform_bounded(value, kind, note) if type(note) is Bounds else conform(value, kind)
    if origin in (typing.Union, types.UnionType):
        return _conform_any(value, arguments)
    if origin is Literal and value not in arguments:
        raise MismatchError(f"one of {', '.join(map(repr, arguments))}")
    if origin is tuple:
        return _conform_tuple(value, arguments)
    if origin is dict and not isinstance(value, dict):
        raise MismatchError("a dict such as {'size': 5}")
    if origin is Callable and not callable(value):
        raise MismatchError("a reference such as @name, with no brackets")
    if annotation in _PLAIN:
        return _conform_plain(value, annotation)
    is_part = isinstance(annotation, type) and annotation.__module__.startswith(_OWN_PARTS)
    if is_part and not (isinstance(value, Call) and value.may_give(annotation)):
        raise MismatchError(f"a call such as @Name() that gives a {annotation.__name__}")
    return value


def _conform_plain(value: Any, kind: type) -> Any:
    is_number = type(value) in (int, float) and math.isfinite(value)
    if kind in (int, float):
        if is_number and (kind is float or value == int(value)):
            return kind(value)
    elif type(value) is kind:
        return value
    raise MismatchError(_PLAIN[kind])


def _conform_bounded(value: Any, kind: type, bounds: Bounds) -> Any:
    try:
        if bounds.holds(number := _conform_plain(value, kind)):
            return number
    except MismatchError:
        pass
    raise MismatchError(bounds.description)


def _conform_any(value: Any, alternatives: tuple[Any, ...]) -> Any:
    expected = []
    for alternative in alternatives:
        try:
            return conform(value, alternative)
        except MismatchError as mismatch:
            expected.append(str(mismatch))
    raise MismatchError(", or ".join(expected))


def _conform_tuple(value: Any, items: tuple[Any, ...]) -> tuple[Any, ...]:
    if not isinstance(value, list | tuple):
        raise MismatchError("a tuple")
    if items[-1] is Ellipsis:
        items = items[:1] * len(value)
    if len(items) != len(value):
        raise MismatchError(f"a tuple of {len(items)}")
    try:
        return tuple(map(conform, value, items))
    except MismatchError as mismatch:
        raise MismatchError(f"a tuple in which each item is {mismatch}") from None
