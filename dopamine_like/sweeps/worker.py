"""Starts and watches one `child` process, on the machine where it runs."""

import contextlib
import math
import multiprocessing
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import psutil

from dopamine_like import user_code
from dopamine_like.errors import ExplainedError
from dopamine_like.sweeps.job import Job

_STARTED = b"Training on "  # `train` says it once the run is built, and holds its memory.


class Status(NamedTuple):
    """How a job stands. It has ended once there is a `test`, an `error` or a `death`."""

    started: bool = False
    memory: int = 0
    test: dict[str, Any] | None = None
    error: ExplainedError | None = None
    death: str | None = None

    @property
    def ended(self) -> bool:
        return bool(self.test or self.error or self.death)


class Worker(Protocol):
    def begin(self, job: Job) -> None: ...

    def poll(self) -> Status: ...

    def stop(self) -> None:
        """Asks the run to save and end."""

    def close(self) -> None:
        """Ends the process at once."""


class Pool(Protocol):
    """A place to run workers."""

    def capacity(self, memory: int, others: list[int]) -> int:
        """Counts the runs that fit at once, if new ones need `memory` and `others` are running."""

    def hire(self, memory: int) -> Worker: ...


class ProcessWorker:
    """A `Worker` on this machine.

    Thread pools take their size from the CPU affinity, so it is narrowed to `cpus` while a run is
    built. After that it is widened again, and no core idles while a run could use it.

    Args:
        variables: Added to its environment.
    """

    def __init__(self, cpus: float, index: int, cwd: Path, variables: dict[str, str]) -> None:
        self.is_open, self.has_trained = True, False
        path = os.pathsep.join(user_code.path_without(cwd))
        self._all_cores = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else []
        count = max(1, math.ceil(cpus))
        first = index * count % max(1, len(self._all_cores))
        self._own_cores = (self._all_cores * 2)[first : first + count]
        self._connection, theirs = multiprocessing.Pipe()
        with theirs:
            # Not `multiprocessing.Process`, which would run the user's script again.
            self._process = subprocess.Popen(
                [sys.executable, "-uPm", f"{__package__}.child", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                cwd=cwd,
                env={**os.environ, **variables, "PYTHONPATH": path},
                start_new_session=True,  # Out of reach of the terminal's Ctrl-C.
            )
        self._watched = psutil.Process(self._process.pid)
        self._confine(self._own_cores)

    def begin(self, job: Job) -> None:
        self._log, self._status = job.log, Status()
        self._log_start = self._log.stat().st_size
        self._confine(self._own_cores)
        self._send(job)

    def poll(self, timeout: float = 0) -> Status:
        answered = self._connection.poll(timeout)
        if not self._status.started and self._has_started():
            self._status = self._status._replace(started=True)
            self.has_trained = True
            self._confine(self._all_cores)
        with contextlib.suppress(psutil.NoSuchProcess):
            held = self._watched.memory_info().rss
            self._status = self._status._replace(memory=max(held, self._status.memory))
        if answered:
            with contextlib.suppress(EOFError, OSError):
                answer = self._connection.recv()
                if isinstance(answer, ExplainedError):
                    return self._status._replace(error=answer)
                return self._status._replace(test=answer)
        if (code := self._process.poll()) is None:
            return self._status
        how = f"was ended by signal {-code}" if code < 0 else f"exited with status {code}"
        return self._status._replace(death=f"Its process {how}.")

    def stop(self) -> None:
        self._send(None)

    def close(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)  # With whatever an environment started.
        self._process.wait()
        self._connection.close()
        self.is_open = False

    def _send(self, job: Job | None) -> None:
        with contextlib.suppress(OSError):  # It has died, as `poll` will say.
            self._connection.send(job)

    def _has_started(self) -> bool:
        with self._log.open("rb") as log:
            log.seek(self._log_start)
            return _STARTED in log.read()

    def _confine(self, cores: list[int]) -> None:
        if not cores:
            return
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in [self._watched, *self._watched.children(recursive=True)]:
                for thread in process.threads():
                    with contextlib.suppress(ProcessLookupError):
                        os.sched_setaffinity(thread.id, cores)
