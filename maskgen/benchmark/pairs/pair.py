"""A pair, its fold, and the list that maskgen writes."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from maskgen.benchmark.settings import FOLDS
from maskgen.files import format_table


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


def format_pairs(pairs: Sequence[Pair], columns: Sequence[str] = ()) -> bytes:
    """Return MLFW's three columns, or a header and also the "fold" and "scenario" asked for."""

    def row(pair: Pair) -> list[object]:
        extra = {"fold": pair.fold + 1, "scenario": pair.scenario}
        names = PurePosixPath(pair.first), PurePosixPath(pair.second)
        return [*names, int(pair.same), *(extra[column] for column in columns)]

    header = format_table([("first", "second", "same", *columns)] if columns else [])
    return header + format_table(map(row, pairs))
