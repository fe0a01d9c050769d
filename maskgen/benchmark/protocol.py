"""Decide which faces of a pair list wear which masks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from maskgen.benchmark.pairs.pair import PackedPairs, Pair
from maskgen.errors import SettingsError

SCENARIOS = (
    "same-person/no-mask",
    "different-people/no-mask",
    "same-person/one-mask",
    "different-people/one-mask",
    "same-person/different-masks",
    "different-people/same-mask",
    "same-person/same-mask",
    "different-people/different-masks",
)
_BARE = -1


class Appearance(NamedTuple):
    """One image of the benchmark: a photo of the list, under a mask or not."""

    photo: str
    name: str
    template: str | None
    same_mask_as: str | None = None
    """The other image of the pair, where this one must wear the same mask."""


class Plan(Sequence[Pair]):
    """A benchmark's pairs in fold order, under their new names and with their scenarios.

    In every fold, half of the positives and half of the negatives get one mask, and the rest
    two. "paper" gives those positives different masks and those negatives the same one.
    "random" masks the same faces, and draws the second mask freely. "probe" masks every
    second photo, "both" every photo, with masks drawn freely, and "clean" nothing.

    It keeps a few numbers for each pair, and spells the names out when they are asked for.
    """

    def __init__(
        self, pairs: PackedPairs, templates: Sequence[str], protocol: str, rng: np.random.Generator
    ) -> None:
        if protocol == "paper" and len(templates) < 2:
            raise SettingsError(
                "the paper's protocol gives one person two different masks, so it needs two "
                "templates or more: add one, or use --protocol random"
            )
        self._pairs, self._templates = pairs, [*templates, None]
        self._masks = _choose_masks(pairs, len(templates), protocol, rng)
        self._stems = list(map(output_stem, pairs.names))
        shared = defaultdict[str, Iterator[int]](count)  # so no two photos ever share a name
        counters = [shared[stem.casefold()] for stem in self._stems]
        numbers = (next(counters[photo]) for photo in pairs.sides.flat)
        self._numbers = np.fromiter(numbers, np.int32, 2 * len(pairs)).reshape(-1, 2)
        self._order = np.lexsort((~pairs.same, pairs.folds))

    def image(self, number: int) -> Appearance:
        """Return one of the images, which are numbered in the list's order, two for each pair."""
        row, side = divmod(number, 2)
        masks, photo = self._masks[row].tolist(), self._pairs.names[self._pairs.sides[row, side]]
        partner = self._name(row, 0) if side and masks[0] == masks[1] else None
        return Appearance(photo, self._name(row, side), self._templates[masks[side]], partner)

    def _name(self, row: int, side: int) -> str:
        stem = self._stems[self._pairs.sides.item(row, side)]
        return f"{stem}_{self._numbers.item(row, side):04d}.jpg"

    def __len__(self) -> int:
        return len(self._order)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        row = self._order.item(index)
        same, fold = self._pairs.same.item(row), self._pairs.folds.item(row)
        scenario = _scenario(same, self._masks[row].tolist())
        return Pair(self._name(row, 0), self._name(row, 1), same, fold, scenario)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)


def _choose_masks(
    pairs: PackedPairs, templates: int, protocol: str, rng: np.random.Generator
) -> NDArray[np.int32]:
    """Return (N, 2): the number of each image's template, or `_BARE`."""

    def draw(low: int, high: int) -> NDArray[np.int32]:
        return rng.integers(low, high, len(pairs)).astype(np.int32)

    # Every protocol makes the same draws, so that two builds differ only where they must.
    double = _halve(pairs, rng)
    side, first, free = draw(0, 2), draw(0, templates), draw(0, templates)
    ruled = (first + pairs.same * draw(1, max(templates, 2))) % templates
    second = ruled if protocol == "paper" else free
    if protocol in ("probe", "both"):
        side[:], double[:] = 1, protocol == "both"
    second[~double] = _BARE
    masks = np.column_stack([np.where(side, second, first), np.where(side, first, second)])
    return np.full_like(masks, _BARE) if protocol == "clean" else masks


def output_stem(photo: str) -> str:
    """Name a photo for a flat folder: `Ann/Ann_1.jpg` is `Ann_1`, and `Ann/1.jpg` is too."""
    path = PurePosixPath(photo.replace("\\", "/"))
    person = path.parent.name.lstrip(".")
    return path.stem if path.stem.startswith(person) else f"{person}_{path.stem}"


def _halve(pairs: PackedPairs, rng: np.random.Generator) -> NDArray[np.bool_]:
    """Pick half of each class in each fold. Odd ones out alternate, so the totals are even."""
    order = np.lexsort((pairs.folds, pairs.same))
    changes = np.diff(pairs.same[order]) | (np.diff(pairs.folds[order]) != 0)
    for group in np.split(order, np.flatnonzero(changes) + 1):
        rng.shuffle(group)
    picked = np.zeros(len(pairs), bool)
    picked[order[1::2]] = True
    return picked


def _scenario(same: bool, masks: list[int]) -> str:
    both = "same-mask" if masks[0] == masks[1] else "different-masks"
    worn = (both, "one-mask", "no-mask")[masks.count(_BARE)]
    return f"{'same-person' if same else 'different-people'}/{worn}"
