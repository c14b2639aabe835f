"""A large array of rows in a backend variable."""

import math
from typing import Any

import numpy as np

from dopamine_like import backend

_CHUNK_BYTES = 2**24


class Table:
    """Rows that compiled code reads and writes in place, and that checkpoints save by chunk."""

    def __init__(self, rows: int, width: int, dtype: str, on_host: bool) -> None:
        self.variable = backend.zeros((rows, width), dtype, on_host)
        self.rows = rows
        self._chunk_rows = max(1, _CHUNK_BYTES // (width * np.dtype(dtype).itemsize))
        self.changed = np.zeros(math.ceil(rows / self._chunk_rows), bool)
        self._read_chunk = backend.compile_function(
            self.read, reads=[self.variable], on_host=on_host
        )
        self._write_chunk = backend.compile_function(
            self.write, writes=[self.variable], on_host=on_host
        )

    def read(self, indices: Any) -> Any:
        return backend.read_rows(self.variable, indices)

    def write(self, indices: Any, rows: Any) -> None:
        """For compiled code. Its caller must `mark_changed`."""
        backend.write_rows(self.variable, indices, rows)

    def mark_changed(self, indices: np.ndarray) -> None:
        self.changed[indices // self._chunk_rows] = True

    def read_chunk(self, chunk: int) -> np.ndarray:
        return self._read_chunk(self._indices(chunk))

    def write_chunk(self, chunk: int, rows: np.ndarray) -> None:
        self._write_chunk(self._indices(chunk), rows)

    def _indices(self, chunk: int) -> np.ndarray:
        start = chunk * self._chunk_rows
        return np.arange(start, min(start + self._chunk_rows, self.rows), dtype=np.int32)
