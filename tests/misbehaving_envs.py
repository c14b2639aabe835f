"""Environments that hang, or try to end the program, at their fifth step."""

import ctypes
import pathlib
import sys
import time

from dopamine_like.environments.textbook import RandomWalk


class _Misbehaving(RandomWalk):
    steps = 0

    def __init__(self):
        super().__init__(states=99, reach=1)

    def step(self, action):
        self.steps += 1
        if self.steps == 5:
            self.misbehave()
        return super().step(action)


class Hanging(_Misbehaving):
    def __init__(self, marker, native):
        super().__init__()
        self.marker, self.native = pathlib.Path(marker), native
        if watchdog := sys.modules.get("dopamine_like.experiment.watchdog"):
            watchdog._PATIENCE_SECONDS = 0.5  # The test need not wait as long as a user does.

    def misbehave(self):
        self.marker.touch()
        if self.native:  # No signal interrupts a deadlock, so Python's handlers never run.
            mutex = ctypes.create_string_buffer(128)
            for _ in range(2):
                ctypes.CDLL(None).pthread_mutex_lock(mutex)
        time.sleep(300)


class Exiting(_Misbehaving):
    def misbehave(self):
        sys.exit(0)
