"""Saves a user's object as plain data, since a pickle could run code when it is opened.

Nothing is constructed by name. Objects are restored into those that a new agent has made.
"""

import base64
import collections
import inspect
import io
import random
from typing import Any

import gymnasium
import keras
import numpy as np

from dopamine_like.errors import TrainingError, UserError

_SEQUENCES = {"tuple": tuple, "list": list, "set": set, "frozenset": frozenset}
_KERAS = keras.layers.Layer | keras.optimizers.Optimizer
_MEND = "Keep plain data there, or give the agent bundle_and_checkpoint and unbundle."


def pack(value: Any, path: str = "agent") -> Any:
    """Returns something that JSON can hold: a plain value, or [kind, content]."""
    match value:
        case np.ndarray() | np.generic() | keras.Variable():
            array = np.asarray(value)
            if array.dtype.hasobject:
                raise UserError(f"{path} is an array of objects, which cannot be saved. {_MEND}")
            if array.dtype.kind == "f" and np.isnan(array).any():
                raise TrainingError(f"{path} is not a number, so no checkpoint was saved.")
            np.save(file := io.BytesIO(), array)
            return ["scalar" if np.isscalar(value) else "array", _text(file.getvalue())]
        case float() if value != value:
            raise TrainingError(f"{path} is not a number, so no checkpoint was saved.")
        case None | bool() | int() | float() | str():
            return value
        case bytes():
            return ["bytes", _text(value)]
        case dict():
            return ["dict", [[pack(k, path), pack(v, f"{path}[...]")] for k, v in value.items()]]
        case tuple() if hasattr(value, "_fields"):
            raise UserError(f"{path} holds a named tuple, which cannot be saved. {_MEND}")
        case tuple() | list() | set() | frozenset() | collections.deque():
            kind = next((name for name, t in _SEQUENCES.items() if isinstance(value, t)), "list")
            return [kind, [pack(item, f"{path}[...]") for item in value]]
        case np.random.Generator():
            return ["generator", pack(value.bit_generator.state)]
        case np.random.RandomState():
            return ["random_state", pack(value.get_state())]
        case random.Random():
            return ["random", pack(value.getstate())]
        case _ if isinstance(value, _KERAS):
            return ["keras", [pack(variable, path) for variable in value.variables]]
        case _ if _is_code(value):
            return ["code", None]
        case _ if hasattr(value, "__dict__") and "[" not in path:
            return ["object", {name: pack(x, f"{path}.{name}") for name, x in vars(value).items()}]
    raise UserError(f"{path} is a {type(value).__name__}, which cannot be saved. {_MEND}")


def unpack(packed: Any, into: Any = None) -> Any:
    """Returns the value. What cannot be made from data alone is `into`, filled in."""
    if not isinstance(packed, list):
        return packed
    kind, content = packed
    match kind:
        case "array" | "scalar":
            array = np.load(io.BytesIO(base64.b64decode(content)), allow_pickle=False)
            if not isinstance(into, keras.Variable):
                return array[()] if kind == "scalar" else array
            into.assign(array)
        case "bytes":
            return base64.b64decode(content)
        case "dict":
            old = dict(into) if isinstance(into, dict) else {}
            into = into if isinstance(into, dict) else {}  # It may be a defaultdict.
            into.clear()
            into.update((key := unpack(k), unpack(v, old.get(key))) for k, v in content)
        case _ if kind in _SEQUENCES:
            made = list(into) if isinstance(into, list | tuple) else []
            items = [unpack(x, made[i] if i < len(made) else None) for i, x in enumerate(content)]
            if not isinstance(into, collections.deque):
                return _SEQUENCES[kind](items)
            return collections.deque(items, into.maxlen)
        case "generator":
            into = into or np.random.default_rng()
            into.bit_generator.state = unpack(content)
        case "random_state":
            into = into or np.random.RandomState()
            into.set_state(unpack(content))
        case "random":
            into = into or random.Random()
            into.setstate(unpack(content))
        case "keras":
            if not isinstance(into, _KERAS) or len(into.variables) != len(content):
                raise UserError(
                    "A new agent lacks Keras variables that the saved one has. Build models and "
                    "optimizers in __init__: optimizer.build(model.trainable_variables)."
                )
            for variable, saved in zip(into.variables, content, strict=True):
                unpack(saved, variable)
        case "object":
            if not hasattr(into, "__dict__") or _is_code(into):
                raise UserError(f"A new agent lacks an object that the saved one has. {_MEND}")
            vars(into).update(
                {name: unpack(x, vars(into).get(name)) for name, x in content.items()}
            )
    return into


def _is_code(value: Any) -> bool:
    """Whether a new agent will have made the same."""
    fixed = gymnasium.Space | np.dtype | range
    return callable(value) or inspect.ismodule(value) or isinstance(value, fixed)


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()
