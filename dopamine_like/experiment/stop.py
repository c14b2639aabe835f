"""Turns SIGTERM, SIGHUP and Ctrl-C into a request to stop where it is safe."""

import contextlib
import signal
import threading
import time
import traceback
from collections.abc import Iterator
from types import FrameType

from dopamine_like.errors import TrainingError

# Unlike Ctrl-C, these end a program that does not handle them. Windows has no SIGHUP.
ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]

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
                for number in (signal.SIGINT, *ENDING_SIGNALS):
                    if signal.getsignal(number) not in (signal.SIG_IGN, None):
                        restore.callback(signal.signal, number, signal.signal(number, self._hear))
            yield self

    def _hear(self, number: int, frame: FrameType | None) -> None:
        if self.signal is None:
            self.signal, self._heard_at = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() > self._heard_at + _ECHO_SECONDS:
            raise KeyboardInterrupt  # A second Ctrl-C does not wait for the save.


@contextlib.contextmanager
def exit_is_an_error() -> Iterator[None]:
    """A user's code may call `sys.exit()`, whose status of 0 would say that the work is done."""
    try:
        yield
    except SystemExit as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise TrainingError(
            f"{place.filename}, line {place.lineno}, called exit({error.code!r}) before the work "
            "was done. Remove that call, or raise an exception there."
        ) from error
