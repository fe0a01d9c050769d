"""How long jobs tell their caller where they are."""

from collections.abc import Callable

Progress = Callable[[str, float, float | None, str], None]
"""Takes a stage's name, the work done, its total if that is known, and a note."""


def silent(stage: str, done: float, total: float | None, note: str) -> None:
    """Tell nobody."""


def counting(progress: Progress, stage: str) -> Callable[[int, int], None]:
    """Return the callback that the parallel runner takes, for one stage."""
    return lambda done, total: progress(stage, done, total, "")
