"""Turns SIGTERM and Ctrl-C into a request to stop where it is safe."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator
from types import FrameType

_ECHO_SECONDS = 1  # `timeout` and some shells deliver one signal twice.


class Stop:
    """Calling it tells whether a stop has been asked for."""

    def __init__(self) -> None:
        self.signal: int | None = None

    def __call__(self) -> bool:
        return self.signal is not None

    @contextlib.contextmanager
    def listening(self) -> Iterator["Stop"]:
        """Only the main thread can listen. A signal that was being ignored stays so."""
        with contextlib.ExitStack() as restore:
            if threading.current_thread() is threading.main_thread():
                for number in (signal.SIGINT, signal.SIGTERM):
                    if signal.getsignal(number) not in (signal.SIG_IGN, None):
                        restore.callback(signal.signal, number, signal.signal(number, self._hear))
            yield self

    def _hear(self, number: int, frame: FrameType | None) -> None:
        if self.signal is None:
            self.signal, self._heard_at = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() > self._heard_at + _ECHO_SECONDS:
            raise KeyboardInterrupt  # A second Ctrl-C does not wait for the save.
