"""`--all-pairs`: compare every image with every other, one block of scores at a time.

A first pass counts the scores in a million bins, which gives the curve and the thresholds. A second
counts each person's errors at those thresholds, which gives the intervals.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from maskgen.benchmark.audit.catalogue import Catalogue
from maskgen.benchmark.audit.intervals import Figures, rate
from maskgen.benchmark.audit.rates import targets
from maskgen.benchmark.audit.vectors import BLOCK, Embedded, Vectors

_BINS = 2**20
_CURVE_POINTS = 120
Counts = NDArray[np.int64]


def all_pairs(
    images: Catalogue, embedded: Embedded, clean: Figures | None = None, split: bool = True
) -> Figures:
    """Measure all pairs, and apart those with no, one and two masks, if only some images wear one.

    `clean` is what this function gave for the baseline, which needs no `split`.
    """
    fixed = {row["target_fmr"]: row["threshold"] for row in clean["at_fmr"]} if clean else None
    chosen = embedded.distinct(np.arange(len(images.person)))
    figures = _Pairs(images, embedded, chosen).measure(fixed)
    masked = images.masked[chosen]
    if split and masked.any() and not masked.all():
        parts = {"no-mask": chosen[~masked], "one-mask": chosen, "two-masks": chosen[masked]}
        figures["scenarios"] = {
            name: _Pairs(images, embedded, part, across=name == "one-mask").measure(fixed)
            for name, part in parts.items()
        }
    return figures


class _Block(NamedTuple):
    start: int
    """The first row's image. The columns run from it to the last image."""
    impostor: Vectors
    """With the lowest possible score wherever there is no such pair."""
    genuine: Vectors
    owners: NDArray[np.intp]
    """The person of each genuine score."""


class _Pairs:
    """The pairs among some images. With `across`, only those of a masked and a bare one."""

    def __init__(
        self, images: Catalogue, embedded: Embedded, chosen: NDArray[np.intp], across: bool = False
    ) -> None:
        chosen = chosen[np.argsort(images.person[chosen], kind="stable")]
        self.compare, self.vectors = embedded.compare, embedded.take(chosen)
        self.person = np.unique(images.person[chosen], return_inverse=True)[1]
        self.photo, self.side = images.photo[chosen], images.masked[chosen] if across else None
        # People a and b form u[a] v[b] + v[a] u[b] pairs.
        left = self.side if self.side is not None else np.full(len(chosen), 0.5)
        right = ~self.side if self.side is not None else np.ones(len(chosen))
        self.u, self.v = (
            np.bincount(self.person, weights).astype(float) for weights in (left, right)
        )
        # A power of two, so that a score's bin and its place beside a threshold always agree.
        longest = float(np.linalg.norm(self.vectors, axis=1).max())
        reach = 1.5 if embedded.metric == "cosine" else max(2.1 * longest, 1e-12)
        self.limit = float(2 ** np.ceil(np.log2(reach)))

    def measure(self, fixed: Mapping[float, float] | None) -> Figures:
        false, missed = self._curve()
        negatives, positives = int(false[0]), int(missed[-1])

        def edge(allowed: object) -> NDArray[np.intp]:
            return np.searchsorted(-false, -np.asarray(allowed))

        own = {
            target: float((edge(allowed) / _BINS * 2 - 1) * self.limit)
            for target, allowed in targets(negatives).items()
        }
        lists = {"at_fmr": own} | ({} if fixed is None else {"at_clean_threshold": dict(fixed)})
        rates = self._rates(sorted({bar for each in lists.values() for bar in each.values()}))
        figures: Figures = {"images": len(self.person), "people": len(self.u)}
        figures |= {"genuine": positives, "impostor": negatives}
        for name, each in lists.items():
            figures[name] = [
                {"target_fmr": t, "threshold": bar} | rates[bar] for t, bar in each.items()
            ]
        steps = np.unique(edge(np.geomspace(1, max(negatives, 1), _CURVE_POINTS).round()))[::-1]
        curve = [
            (100 * false[n] / negatives, 100 * missed[n] / positives)
            for n in steps
            if negatives and positives
        ]
        return figures | {"det": np.array(curve).tolist()}

    def _blocks(self) -> Iterator[_Block]:
        person, count = self.person, len(self.person)
        height = max(BLOCK // count, 16)
        for start in range(0, count, height):
            rows = slice(start, start + height)
            scores = self.compare(self.vectors[rows], self.vectors[start:])
            if self.side is not None:
                np.putmask(scores, self.side[rows, None] == self.side[start:], -self.limit)
            # The images are in order of people, so only the first columns can be genuine.
            near = slice(start, np.searchsorted(person, person[rows][-1], side="right"))
            corner = scores[:, : near.stop - start]
            corner[np.tri(*corner.shape, dtype=np.bool_)] = -self.limit
            same = person[rows, None] == person[near]
            i, j = np.nonzero(
                same & (corner > -self.limit) & (self.photo[rows, None] != self.photo[near])
            )
            genuine = corner[i, j]
            corner[same] = -self.limit
            yield _Block(start, scores, genuine, person[start + i])

    def _curve(self) -> tuple[Counts, Counts]:
        """Return the false matches and the false non-matches at the lower edge of each bin."""
        counts = np.zeros((2, _BINS + 1), np.int64)
        for block in self._blocks():
            for kind, scores in enumerate((block.impostor.ravel(), block.genuine)):
                scores = np.floor(scores[scores > -self.limit] * np.float32(_BINS / 2 / self.limit))
                found = np.bincount(scores.astype(np.intp) + _BINS // 2)
                counts[kind, : len(found)] += found
        return counts[0, ::-1].cumsum()[::-1], counts[1].cumsum() - counts[1]

    def _rates(self, bars: list[float]) -> dict[float, Figures]:
        tallies, people = {bar: _Tally(self.u, self.v) for bar in bars}, len(self.u)
        genuine = np.zeros(people)
        for block in self._blocks() if bars else ():
            i, j = np.divmod(
                np.flatnonzero(block.impostor >= max(bars[0], -0.99 * self.limit)),
                block.impostor.shape[1],
            )
            scores = block.impostor[i, j]
            couples = self.person[block.start + i] * people + self.person[block.start + j]
            stop = block.start + len(block.impostor)
            unfinished = self.person[stop] if stop < len(self.person) else people
            genuine += np.bincount(block.owners, minlength=people)
            for bar, tally in tallies.items():
                tally.add(couples[scores >= bar], unfinished, block.owners[block.genuine < bar])
        return {bar: tally.fmr() | tally.fnmr(genuine) for bar, tally in tallies.items()}


class _Tally:
    """The errors at one threshold, summed as `Trials` sums them, with no list of the pairs."""

    def __init__(self, u: NDArray[np.floating], v: NDArray[np.floating]) -> None:
        self.u, self.v = u, v
        self.false, self.missed = np.zeros((2, len(u)))
        self.squares = self.products = 0.0  # each couple's errors times themselves, and its pairs
        self.open: NDArray[np.intp] = np.zeros(0, np.intp)
        self.open_errors: NDArray[np.number] = np.zeros(0)

    def add(self, couples: NDArray[np.intp], unfinished: int, missed: NDArray[np.intp]) -> None:
        """Count a block. The next may hold more pairs of the people from `unfinished` on."""
        people = len(self.u)
        self.missed += np.bincount(missed, minlength=people)
        codes, which = np.unique(np.r_[self.open, couples], return_inverse=True)
        errors = np.bincount(which, np.r_[self.open_errors, np.ones(len(couples))], len(codes))
        cut = np.searchsorted(codes, unfinished * people)
        self.open, self.open_errors = codes[cut:], errors[cut:]
        (a, b), errors = np.divmod(codes[:cut], people), errors[:cut]
        self.false += np.bincount(a, errors, people) + np.bincount(b, errors, people)
        self.squares += float(errors @ errors)
        self.products += float(errors @ (self.u[a] * self.v[b] + self.v[a] * self.u[b]))

    def fmr(self) -> Figures:
        u, v, people = self.u, self.v, len(self.u)
        pairs = u * (v.sum() - v) + v * (u.sum() - u)
        if not (count := round(pairs.sum() / 2)):
            return {"fmr": None, "fmr_interval": None}
        share = float(self.false.sum() / 2 / count)
        sizes = (u @ u) * (v @ v) + (u @ v) ** 2 - 2 * np.sum((u * v) ** 2)
        couples = self.squares - 2 * share * self.products + share**2 * sizes
        variance = (np.sum((self.false - share * pairs) ** 2) - couples) / count**2
        return rate("fmr", share, float(variance), count, people, people * (people - 1) // 2)

    def fnmr(self, pairs: NDArray[np.floating]) -> Figures:
        if not (count := round(pairs.sum())):
            return {"fnmr": None, "fnmr_interval": None}
        share, people = float(self.missed.sum() / count), int(np.count_nonzero(pairs))
        variance = np.sum((self.missed - share * pairs) ** 2) / count**2
        return rate("fnmr", share, float(variance), count, people, people)
