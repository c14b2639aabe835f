"""Saves and restores a run's state tree."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from dopamine_like import state
from dopamine_like.errors import TrainingError, UserError
from dopamine_like.experiment import files, snapshots

_NEVER_SAVED = -1


def saved_checkpoints(folder: Path) -> list[Path]:
    """Returns the complete checkpoints, newest first."""
    return sorted(folder.glob("state-*.npz"), key=lambda path: (len(path.name), path), reverse=True)


class Checkpointer:
    """Keeps the last two checkpoints.

    A checkpoint is one file, which appears whole or not at all. Large tables stay outside it, in
    chunk files that are written only when they change; it records which version of each is its own.
    """

    def __init__(self, folder: Path, tree: state.Tree) -> None:
        self._folder, self._chunk_folder = folder, folder / "replay"
        leaves = state.flatten(tree)
        self._tables = {path: x for path, x in leaves.items() if isinstance(x, state.Chunked)}
        self._versions = {
            path: np.full(len(table.changed), _NEVER_SAVED) for path, table in self._tables.items()
        }
        self._leaves = leaves | self._versions
        self._files_in_use: set[Path] = set()

    def save(self, number: int) -> None:
        snapshot = snapshots.take(self._leaves)
        for path, array in snapshot.items():
            if array.dtype.kind == "f" and not np.isfinite(array).all():
                raise TrainingError(f"{path} is no longer finite, so no checkpoint was saved.")
        self._chunk_folder.mkdir(parents=True, exist_ok=True)
        for path, table in self._tables.items():
            for chunk in np.flatnonzero(table.changed).tolist():
                self._versions[path][chunk] = number
                files.write_arrays(self._chunk_file(path, chunk), {"rows": table.read_chunk(chunk)})
            table.changed[:] = False
        files.sync_folder(self._chunk_folder)
        file = self._folder / f"state-{number:06d}.npz"
        files.write_arrays(file, snapshot | self._versions)
        files.sync_folder(self._folder)

        previous, self._files_in_use = self._files_in_use, self._files_of(file)
        existing = {*self._folder.glob("state-*"), *self._chunk_folder.iterdir()}
        for stale in existing - previous - self._files_in_use:
            stale.unlink()

    def restore(self, warn: Callable[[str], None]) -> bool:
        """Restores the newest checkpoint that is whole. Returns False if none was ever saved."""
        damage = []
        for file in saved_checkpoints(self._folder):
            try:
                self._restore(file)
            except files.DamagedFileError as error:
                damage.append(error.message)
                continue
            if damage:
                warn(f"{' '.join(damage)} Going back to {file.name}.")
            return True
        if damage:
            raise UserError(f"No checkpoint can be resumed. {' '.join(dict.fromkeys(damage))}")
        return False

    def _restore(self, file: Path) -> None:
        snapshots.put_back(self._leaves, files.read_arrays(file), source=file)
        for path, table in self._tables.items():
            for chunk, version in enumerate(self._versions[path]):
                if version != _NEVER_SAVED:
                    table.changed[chunk] = True  # In case a later chunk proves damaged.
                    rows = files.read_arrays(self._chunk_file(path, chunk))["rows"]
                    table.write_chunk(chunk, rows)
                elif table.changed[chunk]:
                    table.write_chunk(chunk, np.zeros_like(table.read_chunk(chunk)))
        for table in self._tables.values():
            table.changed[:] = False
        self._files_in_use = self._files_of(file)

    def _chunk_file(self, path: str, chunk: int) -> Path:
        version = self._versions[path][chunk]
        return self._chunk_folder / f"{path.replace('/', '.')}-{chunk:05d}-{version:06d}.npz"

    def _files_of(self, file: Path) -> set[Path]:
        return {file} | {
            self._chunk_file(path, chunk)
            for path, versions in self._versions.items()
            for chunk in range(len(versions))
        }
