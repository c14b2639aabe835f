"""The `dopamine-like` program of this interpreter, for benchmarks that start it as users do."""

import sys

PROGRAM = [sys.executable, "-m", "dopamine_like"]
