"""`python -m dopamine_like`."""

import sys
from pathlib import Path

from dopamine_like import user_code

if __name__ == "__main__":
    sys.path[:] = user_code.path_without(Path.cwd())  # `python -m` has put it first.
    from dopamine_like.cli.main import run

    run()
