"""How long jobs tell their caller where they are."""

from collections.abc import Callable

Progress = Callable[[str, float, float | None, str], None]
"""Takes a stage's name, the work done, its total if that is known, and a note."""


def silent(stage: str, done: float, total: float | None, note: str) -> None:
    """Tell nobody."""
