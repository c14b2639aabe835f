"""`dopamine-like report`."""

import dopamine_like


def report(*dirs: str, out: str | None) -> None:
    """Writes report.html about the runs in these folders, with PNG and CSV files beside it."""
    print(dopamine_like.report(dirs, out))
