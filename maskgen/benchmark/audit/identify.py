"""`--identify`: search for masked probes in a gallery with one bare photo of each person."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from maskgen.benchmark.audit.catalogue import Catalogue
from maskgen.benchmark.audit.intervals import Figures, Trials
from maskgen.benchmark.audit.rates import thresholds
from maskgen.benchmark.audit.vectors import BLOCK, Embedded
from maskgen.errors import MaskgenError

RANKS = (1, 5)


class Search(NamedTuple):
    """Which of a catalogue's images are enrolled, and which are searched for."""

    gallery: NDArray[np.intp]
    probes: NDArray[np.intp]


def plan_search(images: Catalogue, has_baseline: bool) -> Search:
    """Enrol each person's first bare photo. No probe is made from an enrolled photo."""
    images.need_names("--identify")
    masked = images.masked
    if not has_baseline and (masked.all() or not masked.any()):
        raise MaskgenError(
            "--identify needs bare photos for its gallery and masked ones as probes: give the "
            "masked set with --baseline, or a build that has both, as from --protocol probe"
        )
    bare = np.arange(len(masked)) if has_baseline else np.flatnonzero(~masked)
    gallery = bare[np.unique(images.person[bare], return_index=True)[1]]
    # With no manifest, every image beside a baseline is taken to be masked.
    probes = np.flatnonzero(
        (masked | ~masked.any()) & ~np.isin(images.photo, images.photo[gallery])
    )
    if len(gallery) < 2 or not np.isin(images.person[probes], images.person[gallery]).any():
        raise MaskgenError(
            "--identify needs two people or more with a bare photo, and another photo of one of "
            "them under a mask"
        )
    return Search(gallery, probes)


def identify(images: Catalogue, search: Search, enrolled: Embedded, seen: Embedded) -> Figures:
    """Return the closed-set ranks and the open-set miss rates.

    Each probe is also a stranger's search, in the gallery without its own person. Ties count
    against the right answer.
    """
    probes, owners = seen.distinct(search.probes), images.person[search.gallery]
    gallery, people = enrolled.take(search.gallery), images.person[probes]
    mates, rivals, ranks = [], [], []
    step = max(BLOCK // len(gallery), 16)
    for start in range(0, len(probes), step):
        vectors = seen.take(probes[start : start + step], enrolled)
        scores, own = seen.compare(vectors, gallery), people[start : start + step, None] == owners
        mates.append(scores.max(axis=1, where=own, initial=-np.inf))
        rivals.append(scores.max(axis=1, where=~own, initial=-np.inf))
        ranks.append((scores >= mates[-1][:, None]).sum(axis=1))
    mated, rival = np.isin(people, owners), np.concatenate(rivals)
    mate, rank = np.concatenate(mates)[mated], np.concatenate(ranks)[mated]
    known, everyone = (Trials(np.c_[who, who]) for who in (people[mated], people))
    figures: Figures = {"gallery": len(gallery), "probes": len(probes), "mated_probes": len(rank)}
    for limit in RANKS:
        figures |= known.rate(f"rank_{limit}", rank <= limit)
    figures["open_set"] = [
        {"target_fpir": target, "threshold": bar}
        | everyone.rate("fpir", rival >= bar)
        | known.rate("fnir", (rank > 1) | (mate < bar))
        for target, bar in thresholds(rival).items()
    ]
    return figures
