"""Decide which faces of a pair list wear which masks."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np

from maskgen.benchmark.pairs import Pair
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


class Appearance(NamedTuple):
    """One image of the benchmark: a photo of the list, under a mask or not."""

    photo: str
    name: str
    template: str | None
    same_mask_as: str | None = None
    """The other image of the pair, where this one must wear the same mask."""


def plan_benchmark(
    pairs: Sequence[Pair], templates: Sequence[str], protocol: str, rng: np.random.Generator
) -> tuple[list[Pair], list[Appearance]]:
    """Return the pairs under their new names and with scenarios, and two images for each pair.

    In every fold, half of the positives and half of the negatives get one mask, and the rest
    two. "paper" gives those positives different masks and those negatives the same one.
    "random" masks the same faces, and draws the second mask freely. "probe" masks every
    second photo, "both" every photo, with masks drawn freely, and "clean" nothing.
    """
    if protocol == "paper" and len(templates) < 2:
        raise SettingsError(
            "the paper's protocol gives one person two different masks, so it needs two "
            "templates or more: add one, or use --protocol random"
        )
    # Every protocol makes the same draws, so that two builds differ only where they must.
    double = _halve(pairs, rng)
    sides, firsts, frees = (rng.integers(n, size=len(pairs)) for n in (2, *[len(templates)] * 2))
    steps = rng.integers(1, max(len(templates), 2), size=len(pairs))

    seen: Counter[str] = Counter()
    renamed, appearances = [], []
    for index, pair in enumerate(pairs):
        masks: list[str | None] = [None, None]
        if protocol != "clean":
            first, side = firsts[index], 1 if protocol in ("probe", "both") else sides[index]
            masks[side] = templates[first]
            if protocol == "both" or (double[index] and protocol != "probe"):
                ruled = (first + steps[index]) % len(templates) if pair.same else first
                masks[1 - side] = templates[ruled if protocol == "paper" else frees[index]]
        names: list[str] = []
        for photo, mask in zip((pair.first, pair.second), masks, strict=True):
            stem = output_stem(photo)
            same_mask_as = names[0] if names and masks[0] == mask else None
            names.append(f"{stem}_{seen[stem.casefold()]:04d}.jpg")
            seen[stem.casefold()] += 1  # so two photos with one stem never share a name
            appearances.append(Appearance(photo, names[-1], mask, same_mask_as))
        renamed.append(Pair(names[0], names[1], pair.same, pair.fold, _scenario(pair.same, masks)))
    return renamed, appearances


def output_stem(photo: str) -> str:
    """Name a photo for a flat folder: `Ann/Ann_1.jpg` is `Ann_1`, and `Ann/1.jpg` is too."""
    path = PurePosixPath(photo.replace("\\", "/"))
    person = path.parent.name.lstrip(".")
    return path.stem if path.stem.startswith(person) else f"{person}_{path.stem}"


def _halve(pairs: Sequence[Pair], rng: np.random.Generator) -> list[bool]:
    """Pick half of each class in each fold. Odd ones out alternate, so the totals are even."""
    groups = defaultdict(list)
    for index, pair in enumerate(pairs):
        groups[pair.same, pair.fold].append(index)
    picked = [False] * len(pairs)
    order = [index for key in sorted(groups) for index in rng.permutation(groups[key])]
    for index in order[1::2]:
        picked[index] = True
    return picked


def _scenario(same: bool, masks: list[str | None]) -> str:
    both = "same-mask" if masks[0] == masks[1] else "different-masks"
    worn = (both, "one-mask", "no-mask")[masks.count(None)]
    return f"{'same-person' if same else 'different-people'}/{worn}"
