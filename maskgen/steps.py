"""Work on several small photos step by step: each step for all of them, and then the next.

A step's code is then still in the processor's caches, which saves about a quarter of the time. A
task is a generator that yields between its steps. Tasks share nothing, so no result depends on
which others run beside it.
"""

from collections.abc import Generator, Iterable
from typing import Any

type Steps[Result] = Generator[Any, None, Result]
"""A task's first yield may give the bytes that it holds, and a later one what it waits for."""

TOGETHER = -1
"""Wait for the tasks that take more steps to get here."""
IN_ORDER = -2
"""Wait until all earlier tasks have ended."""

_ENDED = -3
_MOST_TASKS, _MOST_BYTES = 32, 2**22


def run_alone[Result](steps: Steps[Result]) -> Result:
    """Take all the steps of one task, and return its result."""
    try:
        while True:
            next(steps)
    except StopIteration as end:
        return end.value


def run_in_lockstep(tasks: Iterable[Steps[None]]) -> None:
    """Take all the steps of the tasks, in batches that need little memory."""
    batch, held = [], 0
    for steps in tasks:
        batch.append(steps)
        held += next(steps, 0) or 0
        if len(batch) == _MOST_TASKS or held >= _MOST_BYTES:
            _run_batch(batch)
            batch, held = [], 0
    _run_batch(batch)


def _run_batch(batch: list[Steps[None]]) -> None:
    waits: dict[Steps[None], int | None] = dict.fromkeys(batch)
    while waits:
        first = next(iter(waits))
        ready = [steps for steps, wait in waits.items() if wait not in (TOGETHER, IN_ORDER)]
        if waits[first] == IN_ORDER:
            ready = [first]
        for steps in ready or [steps for steps, wait in waits.items() if wait == TOGETHER]:
            if (wait := next(steps, _ENDED)) == _ENDED:
                del waits[steps]
            else:
                waits[steps] = wait
