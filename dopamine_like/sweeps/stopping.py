"""Turns Ctrl-C and SIGTERM into a request, so that a sweep can let its runs save."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator

from dopamine_like.errors import Interrupted

_ECHO_SECONDS = 1  # `timeout` and some shells deliver one signal twice.


class StopRequest:
    def __init__(self) -> None:
        self.signal = 0
        self.at_once = False

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """Raises `Interrupted` at its end if a signal came. Only the main thread gets signals."""
        on_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if on_main else ()
        before = {number: signal.signal(number, self._note) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
        if self.signal:
            raise Interrupted("Stopped. The same sweep command resumes it.", self.signal)

    def _note(self, number: int, _frame: object) -> None:
        if not self.signal:
            self.signal, self._first_at = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() > self._first_at + _ECHO_SECONDS:
            self.at_once = True
