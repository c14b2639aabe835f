"""Finds the user's own modules."""

import sys
from pathlib import Path


def look_in_working_folder() -> None:
    """Call this only once a module has been asked for.

    Any sooner, a file in someone else's run could answer a library's optional import.
    """
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.append(folder)
