"""Turns an observation, of any Gymnasium space, into one array and back."""

import functools
import operator
import reprlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from dopamine_like.environments import boxes
from dopamine_like.errors import UserError
from dopamine_like.interfaces import Part, Spec

MASK = "action_mask"

Path = tuple[str | int, ...]


class Reading(NamedTuple):
    """How an environment is read. `GymEnvironment` describes each."""

    action_mask: bool = True
    split_observations: bool = True
    find_channels: bool = True
    scale_by_bounds: bool = True
    introspect: bool = True
    max_observation_size: int | None = None


class FrameCodec:
    """A Box keeps its shape. Other spaces become a vector, with discrete parts one-hot.

    If there is a mask, or an image beside other things, the frame is packed: the vector, each
    image, then the mask, all as bytes.

    Args:
        mask_size: The number of actions, or 0 if there is no mask.
    """

    def __init__(self, space: Any, mask_size: int, reading: Reading) -> None:
        _check_space(space, reading.max_observation_size)
        self._mask_size, self._reading = mask_size, reading
        self._mask_is_observed = isinstance(space, spaces.Dict) and MASK in space.spaces
        if mask_size and isinstance(space, spaces.Dict) and len(space) > 1:
            space = spaces.Dict([(key, part) for key, part in space.items() if key != MASK])
        self.space = space
        leaves = dict(_leaves(space))
        self._grids = {
            path: leaf
            for path, leaf in leaves.items()
            if self._is_grid(leaf) and (reading.split_observations or not path)
        }
        self._flat = {path: leaf for path, leaf in leaves.items() if path not in self._grids}
        self._is_array = isinstance(space, spaces.Box) and not mask_size
        self.parts: list[Part] = []
        self._limits: list[tuple[Part, boxes.Bounds, Any]] = []
        if self._flat and not self._is_array:
            name = "vector" if self._grids else "observation"
            self._add_part(name, "float32", boxes.joined_bounds(self._flat.values()))
        for path, leaf in (leaves if self._is_array else self._grids).items():
            self._add_part(_name(path), _stored_type(leaf), boxes.bounds_of(leaf))
        packs = mask_size or (self._grids and not self._is_array)
        self.packed = tuple(self.parts) if packs else ()
        self.shape, self.dtype = self.parts[0].shape, self.parts[0].dtype
        if self.packed:
            self.shape, self.dtype = (self.packed[-1].stop + mask_size,), "uint8"

    def encode(self, observation: Any, action_mask: Any = None) -> np.ndarray:
        if self._is_array:
            return _stored(observation, self.dtype, ())
        vectors = [_flattened(leaf, observation, path) for path, leaf in self._flat.items()]
        arrays = [np.concatenate(vectors, dtype=np.float32)] if vectors else []
        if not self.packed:
            return arrays[0]
        for path, leaf in self._grids.items():
            grid = _stored(_at(observation, path), _stored_type(leaf), path)
            arrays.append(shaped(grid, leaf.shape, _name(path)))
        if self._mask_size:
            mask = observation.get(MASK, action_mask) if self._mask_is_observed else action_mask
            arrays.append(_illegal(mask, self._mask_size))
        return np.concatenate([array.ravel().view(np.uint8) for array in arrays])

    def decode(self, frame: np.ndarray) -> Any:
        if self._is_array:
            return frame.copy()
        arrays = [unpacked(frame, part).copy() for part in self.packed] or [frame]
        found = dict(zip(reversed(self._grids), reversed(arrays), strict=False))
        start = 0
        for path, leaf in self._flat.items():
            stop = start + spaces.flatdim(leaf)
            if (
                isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete)
                and not arrays[0][start:stop].any()
            ):
                raise UserError(
                    "This agent cannot read a discrete observation that flicker has blanked."
                )
            found[path], start = spaces.unflatten(leaf, arrays[0][start:stop].copy()), stop
        return _assembled(self.space, found)

    def check_numbers(self, frames: np.ndarray) -> None:
        """Refuses, in a batch of frames, a number that is not finite or is far out of bounds."""
        for part, bounds, limit in self._limits:
            array = unpacked(frames, part) if self.packed else frames
            if np.count_nonzero(fits := np.abs(array) <= limit) == array.size:
                continue
            place = tuple(np.argwhere(~fits)[0].tolist())
            value, index = array[place], place[1:]
            fault = f"The {part.name} has {value:g} at {list(index)}"
            if not np.isfinite(value):
                raise UserError(f"{fault}, which is not finite.")
            raise UserError(
                f"{fault}, where its space allows {bounds.low[index]:g} to {bounds.high[index]:g}. "
                "Inputs are scaled by those bounds, so correct them, or start a run with "
                "GymEnvironment.scale_by_bounds = False."
            )

    def _is_grid(self, leaf: Any) -> bool:
        if not isinstance(leaf, spaces.Box):
            return False
        return len(leaf.shape) >= 2 if self._reading.find_channels else len(leaf.shape) in (2, 3)

    def _add_part(self, name: str, dtype: str, bounds: boxes.Bounds) -> None:
        shape, scales = bounds.low.shape, self._reading.scale_by_bounds
        part = Part(
            name,
            shape,
            dtype,
            start=self.parts[-1].stop if self.parts else 0,
            leading_axes=boxes.leading_axes(shape) if self._reading.find_channels else 0,
            scaling=boxes.scaling(bounds) if scales else None,
        )
        self.parts.append(part)
        limit = boxes.limit(bounds) if scales else boxes.LARGEST
        if dtype == "float32" or (dtype == "uint8" and np.any(limit < np.iinfo(dtype).max)):
            self._limits.append((part, bounds, limit))


def sources(spec: Spec, part: Part) -> dict[Path, Any]:
    """Returns the spaces that fill `part`, in order, by where each is within an observation."""
    if spec.is_atari:
        return {(): spaces.Box(0, 255, spec.shape, np.uint8)}
    leaves = dict(_leaves(spec.space))
    if part.is_grid:
        return {path: leaf for path, leaf in leaves.items() if _name(path) == part.name}
    grids = {other.name for other in spec.parts if other.is_grid}
    return {path: leaf for path, leaf in leaves.items() if _name(path) not in grids}


def _leaves(space: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _leaves(part, (*path, key))
    else:
        yield path, space


def _assembled(space: Any, leaves: dict[Path, Any], path: Path = ()) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _assembled(part, leaves, (*path, key)) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_assembled(part, leaves, (*path, i)) for i, part in enumerate(space))
    return leaves[path]


def _at(observation: Any, path: Path) -> Any:
    try:
        return functools.reduce(operator.getitem, path, observation)
    except (LookupError, TypeError):
        raise UserError(f"There is no {_name(path)}, which the observation_space has.") from None


def _check_space(space: Any, max_size: int | None) -> None:
    for path, leaf in _leaves(space):
        check_is_gymnasiums(leaf, f"space of the {_name(path)}")
        try:
            is_readable = leaf.is_np_flattenable
        except NotImplementedError:  # A space of the environment's own, such as MiniGrid's.
            is_readable = False
        if not is_readable:
            others = [key for key in getattr(space, "keys", tuple)() if path[:1] != (key,)]
            wrapper = f"FilterObservation(env, {others})" if others else "TransformObservation"
            raise UserError(
                f"The observation{''.join(f'[{key!r}]' for key in path)} is a "
                f"{type(leaf).__name__}, and not a fixed number of numbers. Write a function that "
                f"wraps the environment in gymnasium.wrappers.{wrapper}, and give "
                "--env=module:function."
            )
    size = sum(spaces.flatdim(leaf) for _, leaf in _leaves(space))
    if not size:
        raise UserError(f"There is nothing to observe in {space}.")
    if max_size and size > max_size:
        raise UserError(
            f"An observation has {size:,} numbers, and its network and replay could take many "
            "gigabytes. Shrink it, as gymnasium.wrappers.ResizeObservation does an image, or raise "
            f"GymEnvironment.max_observation_size from {max_size:,}."
        )


def check_is_gymnasiums(space: Any, name: str) -> None:
    if not isinstance(space, spaces.Space):
        kind = type(space)
        raise UserError(
            f"The {name} is a {kind.__module__}.{kind.__name__}, and not one of Gymnasium's. "
            "Make it with `from gymnasium import spaces`."
        )


def _flattened(leaf: Any, observation: Any, path: Path) -> np.ndarray:
    value = _at(observation, path)
    if isinstance(leaf, spaces.Box):
        return shaped(_stored(value, "float32", path).ravel(), (leaf.low.size,), _name(path))
    try:
        if not leaf.contains(value):
            # Whole numbers in another type mean the same.
            whole = _stored(value, leaf.dtype, path).reshape(leaf.shape)
            if not leaf.contains(whole):
                raise ValueError
            value = whole
    except (TypeError, ValueError, OverflowError):
        raise UserError(f"The {_name(path)} is {shown(value)}, but its space is {leaf}.") from None
    return np.asarray(spaces.flatten(leaf, value))


def _illegal(mask: Any, size: int) -> np.ndarray:
    if mask is None:
        raise UserError(f"Each observation needs its {MASK}, and this one has none.")
    mask = np.asarray(mask)
    if mask.ndim == 2:  # FrameStackObservation stacks a Dict's mask too, with the newest last.
        mask = mask[-1]
    illegal = shaped(mask, (size,), MASK) == 0
    if np.count_nonzero(illegal) + np.count_nonzero(mask == 1) < size:
        raise UserError(f"The {MASK} is {shown(mask)}, but must be 1 where legal and 0 elsewhere.")
    return illegal


def shown(value: Any) -> str:
    """Returns a value as a message gives it."""
    return reprlib.repr(value.tolist() if isinstance(value, np.ndarray | np.generic) else value)


def shaped(array: np.ndarray, shape: tuple[int, ...], name: str) -> np.ndarray:
    if array.shape != shape:
        raise UserError(f"The {name} has shape {array.shape}, but should have shape {shape}.")
    return array


def unpacked(frames: np.ndarray, part: Part) -> np.ndarray:
    values = frames[..., part.start : part.stop].view(part.dtype)
    return values.reshape(*frames.shape[:-1], *part.shape)


def _stored(value: Any, dtype: str, path: Path) -> np.ndarray:
    try:
        if dtype == "float32" or getattr(value, "dtype", None) == dtype:
            return np.asarray(value, dtype)
        with np.errstate(invalid="ignore"):
            stored = np.asarray(value).astype(dtype)
    except (TypeError, ValueError):
        raise UserError(f"The {_name(path)} is {shown(value)}, not an array of numbers.") from None
    if not np.array_equal(stored, value):
        raise UserError(
            f"The {_name(path)} has values that its space's type, {dtype}, cannot hold."
        )
    return stored


def _stored_type(box: Any) -> str:
    return str(box.dtype) if box.dtype in (np.uint8, np.bool_) else "float32"


def _name(path: Path) -> str:
    return "_".join(map(str, ("observation", *path)))
