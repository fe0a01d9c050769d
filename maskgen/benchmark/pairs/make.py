"""Make a balanced pair list from one folder per person."""

import math
import re
from collections import defaultdict
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np

from maskgen.benchmark.pairs import Pair, in_fold_order
from maskgen.benchmark.settings import FOLDS, PAIR_COUNT
from maskgen.containers.folders import list_images
from maskgen.containers.people import person_in, person_pattern
from maskgen.errors import MaskgenError, SettingsError, some
from maskgen.seeds import rng_for
from maskgen.settings import check_range

MAX_PAIRS = 2_000_000
_UNLISTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
Photos = list[str]


class Made(NamedTuple):
    """A list, and whether the people were enough to keep each of them in one fold."""

    pairs: list[Pair]
    apart: bool


def make_pairs(
    images: Path, count: int | None = None, seed: int = 0, person: str | None = None
) -> Made:
    """Return `count` distinct pairs in ten equal folds, half of each fold same-person.

    Without a count, make 6,000, or as many as the photos allow. `person` is `--person`.
    """
    if count is not None:
        check_range("the count of pairs", count, 2 * FOLDS, MAX_PAIRS, whole=True)
        if count % (2 * FOLDS):
            raise SettingsError(f"ten balanced folds need a multiple of 20 pairs, not {count}")
    people = _people(images, person)
    rng = rng_for(seed, "pairs")
    people = [people[index] for index in rng.permutation(len(people))]
    apart = len(people) >= 2 * FOLDS and sum(len(photos) > 1 for photos in people) >= FOLDS
    pools, shares = (_deal(people), 1) if apart else ([people], FOLDS)
    most = 2 * FOLDS * (min(min(_same_count(p), _different_count(p)) for p in pools) // shares)
    if not most:
        raise MaskgenError(
            f"{images} has {len(people)} people, who give {_same_count(people)} same-person and "
            f"{_different_count(people)} other pairs. Ten folds need ten of each kind: add photos"
        )
    if count is not None and count > most:
        raise MaskgenError(
            f"the photos in {images} give {most:,} distinct pairs in ten balanced folds"
            f"{' that share no person' * apart}, not {count:,}: ask for fewer, or add photos"
        )
    each = (count or min(PAIR_COUNT, most)) // (2 * FOLDS)
    pairs = []
    for number, pool in enumerate(pools):
        for same, sample in ((True, _sample_same), (False, _sample_different)):
            drawn = sorted(sample(pool, each * shares, rng))  # so that people go round the folds
            pairs += [Pair(*two, same, number + n % shares) for n, two in enumerate(drawn)]
    return Made(in_fold_order(pairs), apart)


def _people(images: Path, person: str | None) -> list[Photos]:
    names = list_images(images)
    if bad := [name for name in names if _UNLISTABLE.search(name) or name != name.strip()]:
        raise MaskgenError(f"a pair list cannot hold the name {bad[0]!r}: rename it")
    pattern, people = person_pattern(names, person, images), defaultdict(list)
    for name in names:
        people[person_in(name, pattern)].append(name)
    if None in people:
        raise MaskgenError(
            f"{images} needs one folder per person, or a --person that fits every name. These "
            f"photos are nobody's: {some(people[None])}"
        )
    return list(people.values())


def _deal(people: list[Photos]) -> list[list[Photos]]:
    """Deal people out to and fro, those with most photos first, so that the folds are alike."""
    folds: list[list[Photos]] = [[] for _ in range(FOLDS)]
    for index, photos in enumerate(sorted(people, key=len, reverse=True)):
        turn, place = divmod(index, FOLDS)
        folds[-1 - place if turn % 2 else place].append(photos)
    return folds


def _same_count(fold: list[Photos]) -> int:
    return sum(math.comb(len(photos), 2) for photos in fold)


def _different_count(fold: list[Photos]) -> int:
    return math.comb(sum(map(len, fold)), 2) - _same_count(fold)


def _sample_same(fold: list[Photos], count: int, rng: np.random.Generator) -> list[tuple[str, str]]:
    """Share the pairs evenly among people, so that one much-photographed person can't dominate."""
    room = [math.comb(len(photos), 2) for photos in fold]
    order = sorted(rng.permutation(len(fold)).tolist(), key=lambda person: room[person])
    pairs: list[tuple[str, str]] = []
    for served, person in enumerate(order):
        share = min(room[person], (count - len(pairs)) // (len(fold) - served))
        for code in rng.choice(room[person], share, replace=False).tolist() if share else ():
            second = (1 + math.isqrt(1 + 8 * code)) // 2
            pairs.append((fold[person][code - math.comb(second, 2)], fold[person][second]))
    return pairs


def _sample_different(
    fold: list[Photos], count: int, rng: np.random.Generator
) -> list[tuple[str, str]]:
    """Draw two people and a photo of each. What is left after a few rounds is drawn by photo."""
    photos = [name for person in fold for name in person]
    sizes = np.array(list(map(len, fold)))
    starts = np.array([0, *accumulate(sizes)])
    chosen: dict[tuple[int, int], None] = {}

    def add(candidates: np.ndarray) -> None:
        for first, second in np.sort(candidates, axis=0).T.tolist():
            if len(chosen) < count:
                chosen[first, second] = None

    for _ in range(4):
        first = rng.integers(len(fold), size=count - len(chosen))
        both = np.array([first, (first + rng.integers(1, len(fold), len(first))) % len(fold)])
        add(starts[both] + rng.integers(sizes[both]))
    if len(chosen) < count:
        later = np.repeat(starts[1:], sizes)  # for each photo, the first of the next person
        ends = np.cumsum(len(photos) - later)
        codes = rng.choice(ends[-1], count, replace=False)
        first = np.searchsorted(ends, codes, side="right")
        add(np.array([first, len(photos) - (ends[first] - codes)]))
    return [(photos[first], photos[second]) for first, second in chosen]
