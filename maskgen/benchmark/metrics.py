"""Cross-validated accuracy and ROC measures, all exact and all from one sort of the scores."""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from maskgen.benchmark.settings import MAX_FOLDS
from maskgen.errors import MaskgenError

Floats = NDArray[np.float64]
_SAME = 128  # a pair's tag is this bit for a positive, plus its fold
_BLOCK = 512  # scores between two thresholds of the coarse search


@dataclass(frozen=True, eq=False)
class Metrics:
    """How well scores separate the pairs. Accuracies and rates are in percent."""

    folds: Floats
    """Each fold's accuracy, at the threshold that is best on the other folds."""
    thresholds: Floats
    correct: NDArray[np.bool_]
    """For each pair, whether its fold's threshold judged it rightly."""
    auc: float
    eer: float
    tar_at_far: dict[float, float]
    """The true accept rate at each power of ten that the negatives are enough to measure."""
    roc: Floats
    """(K, 2): points on the ROC curve, as false and true accept rates from 0 to 1."""

    @property
    def accuracy(self) -> float:
        return float(self.folds.mean())

    @property
    def std(self) -> float:
        """The population deviation of the folds, which insightface prints after "±"."""
        return float(self.folds.std())

    @property
    def standard_error(self) -> float:
        """The standard error of the mean, as LFW's protocol defines it."""
        return float(self.folds.std(ddof=1) / np.sqrt(len(self.folds)))


def check_folds(same: NDArray[np.bool_], folds: NDArray[np.integer]) -> NDArray[np.intp]:
    """Refuse folds that can't give an accuracy. Return each fold's size."""
    if len(folds) == 0 or folds.min() < 0 or not 1 <= folds.max() < MAX_FOLDS:
        raise MaskgenError(f"scoring needs from 2 to {MAX_FOLDS} folds, with pairs of both kinds")
    counts = np.bincount(_tags(same, folds), minlength=2 * _SAME).reshape(2, _SAME)
    counts = counts[:, : folds.max() + 1]
    if not counts.all():
        kind, fold = np.argwhere(counts == 0)[0]
        raise MaskgenError(
            f"fold {fold + 1} has no {'same' if kind else 'different'}-person pair: every fold "
            f"needs both kinds, and the list has {counts[1].sum()} same-person and "
            f"{counts[0].sum()} different-person pairs"
        )
    return counts.sum(axis=0)


def compute_metrics(scores: ArrayLike, same: ArrayLike, folds: ArrayLike) -> Metrics:
    """Judge pairs by score: higher means more alike. All three are (N,); folds count from 0.

    >>> compute_metrics([0.9, 0.1, 0.8, 0.3], [True, False, True, False], [0, 0, 1, 1]).accuracy
    100.0
    """
    same, folds = np.asarray(same, dtype=bool), np.asarray(folds)
    values = np.add(scores, 0.0, dtype=np.float64)  # a copy, with -0.0 turned into 0.0
    if not values.shape == same.shape == folds.shape == (values.size,):
        raise MaskgenError("scores, labels and folds must be flat and of one length")
    sizes = check_folds(same, folds)
    if not np.isfinite(values).all():
        raise MaskgenError(f"{(~np.isfinite(values)).sum()} scores are NaN or infinite")

    # Each tag rides in the lowest 8 of its score's 52 bits, so a plain sort does the work of an
    # argsort at a fraction of the cost. float32 scores lose nothing.
    bits = values.view(np.int64)
    bits &= -256
    ordered = bits | _tags(same, folds)
    ordered.view(np.float64).sort()
    tags = ordered.astype(np.uint8)
    ordered &= -256
    ranked = ordered.view(np.float64)

    thresholds = _best_thresholds(ranked, tags, len(sizes))
    correct = (values >= thresholds.take(folds)) == same
    errors = np.bincount(folds.take(np.flatnonzero(~correct)), minlength=len(sizes))
    is_same = tags >= _SAME
    ranks = np.flatnonzero(is_same)
    curve = _Curve(ranked.take(ranks), ranked.take(np.flatnonzero(~is_same)))
    count = len(curve.negatives)
    steps = np.r_[0, np.geomspace(1, count, 200), np.linspace(0, count, 100)].round()
    allowed = np.unique(steps).astype(np.intp)
    return Metrics(
        folds=100 * (1 - errors / sizes),
        thresholds=thresholds,
        correct=correct,
        auc=curve.area(ranked, is_same, ranks),
        eer=100 * curve.equal_error(ranked),
        tar_at_far={
            1 / 10**power: 100 * float(curve.accepted(np.array(count // 10**power)))
            for power in range(1, len(str(count)))
        },
        roc=np.column_stack([allowed / count, curve.accepted(allowed)]),
    )


def paired_drop(
    baseline: NDArray[np.bool_], correct: NDArray[np.bool_], folds: NDArray[np.integer]
) -> tuple[float, float, float]:
    """Return the fall in accuracy between two runs on the same pairs, and its 95% interval.

    Each pair is compared with itself, so pairs that both runs get right or wrong add no noise.
    """
    sizes = np.bincount(folds)
    weights = 1 / (np.count_nonzero(sizes) * sizes[folds])
    change = 100.0 * (baseline.astype(int) - correct)
    drop = float(weights @ change)
    variance = np.sum((weights * (change - drop)) ** 2) * len(change) / max(len(change) - 1, 1)
    margin = 1.96 * float(np.sqrt(variance))
    return drop, drop - margin, drop + margin


def _tags(same: NDArray[np.bool_], folds: NDArray[np.integer]) -> NDArray[np.uint8]:
    return folds.astype(np.uint8) + same.astype(np.uint8) * np.uint8(_SAME)


def _best_thresholds(ranked: Floats, tags: NDArray[np.uint8], count: int) -> Floats:
    """For each fold, find the lowest cut of the sorted scores that is best on the other folds.

    Raising the cut gains one for each negative passed and loses one for each positive. Counts
    at a few cuts bound that gain in between, so only the stretch that could win is searched.
    """
    step = max(_BLOCK, len(ranked) // 400)
    cuts = np.r_[np.unique(np.searchsorted(ranked, ranked[::step])), len(ranked)]
    blocks = [np.bincount(part, minlength=2 * _SAME) for part in np.split(tags, cuts[1:-1])]
    counts = np.array(blocks).reshape(-1, 2, _SAME)[:, :, :count]
    others = counts.sum(axis=2, keepdims=True) - counts
    thresholds = np.empty(count)
    for fold in range(count):
        negatives, positives = others[:, :, fold].T
        gains = np.r_[0, np.cumsum(negatives - positives)]
        hopeful = np.flatnonzero(gains[:-1] + negatives >= gains.max())
        start, stop = cuts[hopeful[0]], cuts[hopeful[-1] + 1]
        worth = np.repeat(np.array([1, -1], np.int8), _SAME)
        worth[[fold, _SAME + fold]] = 0
        gain = np.zeros(stop - start + 1, np.int32)
        np.cumsum(worth.take(tags[start:stop]), out=gain[1:])
        tied = ranked[start + 1 : stop] == ranked[start : stop - 1]
        gain[1:-1][tied] = -len(ranked)  # no threshold parts equal scores
        cut = start + int(gain.argmax())
        # The threshold lies midway between the nearest scores of the other folds.
        below = next((ranked[i] for i in range(cut - 1, -1, -1) if worth[tags[i]]), None)
        above = next((ranked[i] for i in range(cut, len(ranked)) if worth[tags[i]]), None)
        if below is None or above is None:
            thresholds[fold] = ranked[0] - 1 if below is None else ranked[-1] + 1
        else:
            thresholds[fold] = (below + above) / 2
    return thresholds


@dataclass(frozen=True)
class _Curve:
    """The ROC curve of all pairs together, from each class's sorted scores."""

    positives: Floats
    negatives: Floats

    def accepted(self, allowed: NDArray[np.intp]) -> Floats:
        """Return the best true accept rate with at most `allowed` false accepts."""
        bar = np.where(
            allowed < len(self.negatives), self.negatives.take(-1 - allowed, mode="wrap"), -np.inf
        )
        return 1 - np.searchsorted(self.positives, bar, side="right") / len(self.positives)

    def equal_error(self, ranked: Floats) -> float:
        """Return the rate at which the curve's false accepts equal its false rejects."""

        def rates(cut: int) -> tuple[float, float]:
            bar = ranked[cut] if cut < len(ranked) else np.inf
            rejects = np.searchsorted(self.positives, bar) / len(self.positives)
            accepts = 1 - np.searchsorted(self.negatives, bar) / len(self.negatives)
            return float(rejects), float(rejects - accepts)

        cut = bisect_left(range(len(ranked) + 1), 0.0, key=lambda cut: rates(cut)[1])
        (low, before), (high, after) = rates(cut - 1), rates(cut)
        return low + (high - low) * before / (before - after)

    def area(self, ranked: Floats, is_same: NDArray[np.bool_], ranks: NDArray[np.intp]) -> float:
        """Return the chance that a positive outscores a negative, with a tie counting half."""
        count = len(ranks)
        wins = float(ranks.sum() - count * (count - 1) // 2)
        ties = ranked[1:][(ranked[1:] == ranked[:-1]) & (is_same[1:] != is_same[:-1])]
        positives, negatives = (
            np.searchsorted(scores, ties, side="right") - np.searchsorted(scores, ties)
            for scores in (self.positives, self.negatives)
        )
        # Tags put tied positives after the negatives, or before them where the score is below 0.
        wins += np.sum(np.where(ties < 0, 0.5, -0.5) * positives * negatives)
        return float(wins / (count * len(self.negatives)))
