"""A pair, its fold, and the list that maskgen writes."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from maskgen.benchmark.settings import FOLDS
from maskgen.files import path_cell, table_lines


class Pair(NamedTuple):
    """Two images of a benchmark.

    Attributes:
        first: one image's name, as the list gives it.
        second: the other's.
        same: whether they show one person.
        fold: counted from 0.
        scenario: such as "same-person/one-mask", or empty.
    """

    first: str
    second: str
    same: bool
    fold: int = -1
    scenario: str = ""


class PackedPairs:
    """Pairs at 20 bytes each. Every name is kept once, and numbered as it first appears."""

    def __init__(self, pairs: Iterable[Pair]) -> None:
        names: dict[str, int] = {}
        scenarios: dict[str, int] = {}
        cells = array("i")
        for *two, same, fold, scenario in pairs:
            cells.extend([names.setdefault(name, len(names)) for name in two])
            cells.extend((same, fold, scenarios.setdefault(scenario, len(scenarios))))
        self.names, self._scenarios = list(names), list(scenarios)
        self._rows = rows = np.asarray(cells).reshape(-1, 5)
        self.sides, self.same, self.folds = rows[:, :2], rows[:, 2] > 0, rows[:, 3]

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Pair]:
        for a, b, same, fold, scenario in map(np.ndarray.tolist, self._rows):
            yield Pair(self.names[a], self.names[b], bool(same), fold, self._scenarios[scenario])


def assign_folds(same: NDArray[np.bool_], count: int = FOLDS) -> NDArray[np.intp]:
    """Give each pair a fold: blocks of the list if those are balanced, else runs of each class.

    >>> assign_folds(np.array([True, True, False, False]), 2).tolist()
    [0, 1, 0, 1]
    """
    folds = runs(len(same), count)
    if len(same) >= count:
        shares = np.bincount(folds, same) / np.bincount(folds)
        if 0 < shares.min() <= shares.max() < 1 and np.abs(shares - same.mean()).max() <= 0.1:
            return folds
    for members in (same, ~same):
        folds[members] = runs(int(members.sum()), count)
    return folds


def runs(length: int, count: int) -> NDArray[np.intp]:
    """Number `count` consecutive runs, the longer ones first, as scikit-learn's KFold does."""
    return np.repeat(np.arange(count), length // count + (np.arange(count) < length % count))


def in_fold_order(pairs: Sequence[Pair]) -> list[Pair]:
    """Sort as LFW does: fold by fold, with each fold's positives first."""
    return sorted(pairs, key=lambda pair: (pair.fold, not pair.same))


def format_pairs(pairs: Iterable[Pair], columns: Sequence[str] = ()) -> bytes:
    """Return all the `pair_lines` of some pairs."""
    return b"".join(pair_lines(pairs, columns))


def pair_lines(pairs: Iterable[Pair], columns: Sequence[str] = ()) -> Iterator[bytes]:
    """Yield MLFW's three columns, or a header and also "fold", or "fold" and "scenario"."""
    yield from table_lines([("first", "second", "same", *columns)] if columns else [])
    yield from table_lines(pair_cells(pair)[: 3 + len(columns)] for pair in pairs)


def pair_cells(pair: Pair) -> tuple[object, ...]:
    """Return a pair's fields as a table shows them. Folds count from 1."""
    first, second, same, fold, scenario = pair
    return path_cell(first), path_cell(second), int(same), fold + 1, scenario
