"""Compiles kernels with Numba, and keeps them on disk."""

import contextlib
import hashlib
import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import platformdirs

numba = importlib.import_module("numba")  # Its annotations lack the settings used here.

_ALIGNMENT = 16  # Floats. A row then fills whole cache lines, and TensorFlow need not copy it.


def _cache_folder() -> str:
    """Numba's own cache misses a change in another file, and a change of its bounds checks."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    digest = hashlib.sha256(repr((sources, numba.config.BOUNDSCHECK)).encode()).hexdigest()
    root = numba.config.CACHE_DIR or platformdirs.user_cache_dir("dopamine-like")
    return str(Path(root, "kernels", digest[:16]))


_CACHE_FOLDER = _cache_folder()

# For functions that only other kernels call.
helper = numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)


def kernel(function: Callable[..., Any]) -> Any:
    """For functions that Python calls. They run without the interpreter's lock."""
    compiled = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    # Where no folder can be written, as in some containers, each process compiles for itself.
    with (
        mock.patch.object(numba.config, "CACHE_DIR", _CACHE_FOLDER),
        contextlib.suppress(RuntimeError),
    ):
        compiled.enable_caching()
    return compiled


@helper
def floats(size: int) -> np.ndarray:
    """Returns an aligned array, not yet filled."""
    room = np.empty(size + _ALIGNMENT, np.float32)
    start = -(np.int64(room.ctypes.data) // room.itemsize) % _ALIGNMENT
    return room[start : start + size]


@kernel
def matrix(rows: int, columns: int) -> np.ndarray:
    return floats(rows * columns).reshape(rows, columns)
