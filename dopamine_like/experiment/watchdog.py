"""Ends the process after SIGTERM if an environment hangs, since the run cannot then stop itself."""

import contextlib
import os
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from types import FrameType

from dopamine_like import environments
from dopamine_like.experiment.stop import ENDING_SIGNALS

_PATIENCE_SECONDS = 10.0
_SECONDS_PER_LOOK = 0.1
_STDERR = 2


@contextlib.contextmanager
def watching() -> Iterator[None]:
    """A thread hears signals on a socket, because native code can keep a handler from running."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    signals, wakeup = socket.socketpair()
    wakeup.setblocking(False)
    done = threading.Event()
    threading.Thread(target=_watch, args=(signals, done), name="watchdog", daemon=True).start()
    with wakeup:
        previous = signal.set_wakeup_fd(wakeup.fileno(), warn_on_full_buffer=False)
        try:
            yield
        finally:
            signal.set_wakeup_fd(previous)
            done.set()


def _watch(signals: socket.socket, done: threading.Event) -> None:
    """Only a call to the environments is timed. Learning and saving may take as long as needed."""
    with signals:
        while (heard := signals.recv(1)) and heard[0] not in ENDING_SIGNALS:
            pass
    first_seen: dict[FrameType, float] = {}
    while heard and not done.wait(_SECONDS_PER_LOOK):
        calls, now = _environment_calls(), time.monotonic()
        first_seen = {call: first_seen.get(call, now) for call in calls}
        for call, innermost in calls.items():
            if now - first_seen[call] >= _PATIENCE_SECONDS:
                _give_up(innermost, heard[0])


def _environment_calls() -> dict[FrameType, FrameType]:
    """Maps each thread's outermost call to the environments to the frame that it is now in."""
    calls = {}
    for innermost in sys._current_frames().values():
        inside = [
            frame
            for frame, _ in traceback.walk_stack(innermost)
            if frame.f_globals.get("__name__", "").startswith(environments.__name__)
        ]
        if inside:
            calls[inside[-1]] = innermost
    return calls


def _give_up(frame: FrameType, number: int) -> None:
    message = (
        f"\nStopped without saving, since the environment has not answered for "
        f"{_PATIENCE_SECONDS:g} s, at {frame.f_code.co_filename}, line {frame.f_lineno}. "
        "The same command resumes from the last checkpoint.\n"
    )
    with contextlib.suppress(OSError):
        os.write(_STDERR, message.encode(errors="replace"))  # The hung thread may hold sys.stderr.
    os._exit(128 + number)
