"""Steps environments in other processes.

They are plain subprocesses, because `multiprocessing` would either fork TensorFlow, which hangs,
or run the user's script again. Each ends when its input closes. In case one hangs, or leaves
processes of its own, they share a process group with a guard, which kills the group when the run
has ended.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from typing import IO, Any

import cloudpickle
import gin
import numpy as np

from dopamine_like.environments.simulator import Simulator
from dopamine_like.errors import ExplainedError, TrainingError
from dopamine_like.interfaces import Step

_SECONDS_TO_CLOSE = 3
# The run alone holds the guard's input, so `read` returns when the run ends, however it does.
_GUARD = f"trap '' TERM HUP; read line; sleep {_SECONDS_TO_CLOSE}; kill -s KILL 0"


class ProcessSimulator:
    """A `Simulator` made of others, which work at once.

    Args:
        create: Makes a simulator of so many environments.
        example: One of them, for its description.
    """

    def __init__(
        self, create: Callable[[int], Simulator], example: Simulator, num_envs: int, processes: int
    ) -> None:
        self.spec, self.encode = example.spec, example.encode
        self.steps_between_seeds = example.steps_between_seeds
        self.normalizers = example.normalizers
        self._shares = np.array_split(np.arange(num_envs), processes)
        # A group of their own is also out of reach of Ctrl-C, after which the run still steps.
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self._children = [
            subprocess.Popen(
                [sys.executable, "-Pc", f"import {__name__} as m; m.serve()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                process_group=self._guard.pid,
            )
            for _ in self._shares
        ]
        try:
            recipe = (cloudpickle.dumps(create), _bindings())
            self._ask({i: (*recipe, len(share)) for i, share in enumerate(self._shares)})
        except BaseException:
            self.close()
            raise

    def reset(self, which: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        return np.concatenate(self._ask_some("reset", which, seeds))

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, Step]:
        answers = self._ask({i: ("step", actions[share]) for i, share in enumerate(self._shares)})
        observations, steps = zip(*answers, strict=True)
        return np.concatenate(observations), Step(*map(np.concatenate, zip(*steps, strict=True)))

    def statistics(self) -> np.ndarray:
        return np.concatenate(self._ask(dict.fromkeys(range(len(self._shares)), ("statistics",))))

    def set_statistics(self, which: np.ndarray, tables: np.ndarray, freeze: bool) -> None:
        self._ask_some("set_statistics", which, tables, freeze)

    def close(self) -> None:
        if self._guard.returncode is not None:
            return
        for child in self._children:
            with contextlib.suppress(BrokenPipeError):
                child.stdin.close()  # type: ignore[union-attr]
            child.stdout.close()  # type: ignore[union-attr]
        deadline = time.monotonic() + _SECONDS_TO_CLOSE
        with contextlib.suppress(subprocess.TimeoutExpired):
            for child in self._children:
                child.wait(deadline - time.monotonic())
        os.killpg(self._guard.pid, signal.SIGKILL)
        for child in self._children:
            child.kill()  # It may have left the group.
            child.wait()
        self._guard.communicate()

    def _ask_some(self, method: str, which: np.ndarray, rows: np.ndarray, *rest: Any) -> list[Any]:
        """`rows` has one for each environment that `which` marks."""
        row_of = np.cumsum(which) - 1
        requests = {
            i: (method, which[share], rows[row_of[share[which[share]]]], *rest)
            for i, share in enumerate(self._shares)
            if which[share].any()
        }
        return self._ask(requests)

    def _ask(self, requests: dict[int, tuple[Any, ...]]) -> list[Any]:
        answers = []
        try:
            for index, request in requests.items():
                _send(self._children[index].stdin, request)
            for index in requests:
                answers.append(pickle.load(self._children[index].stdout))  # type: ignore[arg-type]
        except (EOFError, OSError, pickle.UnpicklingError):
            status = self._children[index].wait()
            cause = f"signal {signal.Signals(-status).name}" if status < 0 else f"status {status}"
            raise TrainingError(f"An environment's process died, with {cause}.") from None
        for answer in answers:
            if isinstance(answer, ExplainedError):
                raise answer
        return answers


def serve() -> None:
    """The child's side."""
    # A scheduler signals every process, and the run needs this one until it has saved.
    signal.signal(signal.SIGTERM, lambda *_: None)  # SIG_IGN would pass to its own children.
    requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What the environment prints must stay out of the answers.
    with contextlib.suppress(EOFError, BrokenPipeError):
        try:
            recipe, bindings, count = pickle.load(requests)
            create = pickle.loads(recipe)
            gin.parse_config(bindings, skip_unknown=True)
            with contextlib.closing(create(count)) as simulator:
                _send(answers, None)
                while True:
                    method, *arguments = pickle.load(requests)
                    _send(answers, getattr(simulator, method)(*arguments))
        except ExplainedError as error:
            _send(answers, error)


def _bindings() -> str:
    """The environment may be configurable too. Its own module is all that the child imports."""
    return "\n".join(
        line for line in gin.config_str().splitlines() if not line.startswith(("import ", "from "))
    )


def _send(pipe: IO[bytes] | None, message: Any) -> None:
    assert pipe
    pickle.dump(message, pipe)
    pipe.flush()
