"""Cross-validated accuracy and ROC measures, all exact."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from maskgen.benchmark.settings import MAX_FOLDS
from maskgen.errors import MaskgenError

Floats = NDArray[np.float64]

_MOST_CELLS = 2**16  # of the histogram: bins, times folds, times two


@dataclass(frozen=True, eq=False)
class Metrics:
    """How well scores separate the pairs. Accuracies and rates are in percent.

    Attributes:
        folds: each fold's accuracy, at the threshold that is best on the other folds.
        thresholds: those thresholds.
        correct: for each pair, whether its fold's threshold judged it rightly.
        auc: the area under the ROC curve of all pairs, from 0 to 1.
        eer: the rate at which false accepts equal false rejects.
        tar_at_far: the true accept rate at each power of ten that the negatives can measure.
        roc: (K, 2): points on the ROC curve, as false and true accept rates from 0 to 1.
    """

    folds: Floats
    thresholds: Floats
    correct: NDArray[np.bool_]
    auc: float
    eer: float
    tar_at_far: dict[float, float]
    roc: Floats

    @property
    def accuracy(self) -> float:
        """The mean of the folds."""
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
    if not 2 <= (count := int(folds.max(initial=0)) + 1) <= MAX_FOLDS or folds.min() < 0:
        raise MaskgenError(f"scoring needs from 2 to {MAX_FOLDS} folds, with pairs of both kinds")
    counts = np.bincount(_kinds(same, folds), minlength=2 * count).reshape(-1, 2).T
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
    values = np.asarray(scores, dtype=np.float64)
    if not values.shape == same.shape == folds.shape == (values.size,):
        raise MaskgenError("scores, labels and folds must be flat and of one length")
    sizes = check_folds(same, folds)
    if not np.isfinite(values).all():
        raise MaskgenError(f"{(~np.isfinite(values)).sum()} scores are NaN or infinite")

    thresholds = _best_thresholds(values, same, folds, len(sizes))
    correct = (values >= thresholds.take(folds)) == same
    negatives, positives = values.compress(~same), values.compress(same)
    negatives.sort()
    positives.sort()
    count = len(negatives)

    def accepted(allowed: ArrayLike) -> Floats:
        """Return the best true accept rate with at most so many false accepts."""
        place = count - 1 - np.asarray(allowed, np.intp)
        bar = np.where(place < 0, -np.inf, negatives[place])
        return 1 - positives.searchsorted(bar, "right") / len(positives)

    steps = np.unique(np.r_[0, np.geomspace(1, count, 200), np.linspace(0, count, 100)].round())
    return Metrics(
        folds=100 * (1 - np.bincount(folds.compress(~correct), minlength=len(sizes)) / sizes),
        thresholds=thresholds,
        correct=correct,
        auc=_area(negatives, positives),
        eer=100 * _equal_error(negatives, positives),
        tar_at_far={
            1 / 10**power: 100 * float(accepted(count // 10**power))
            for power in range(1, len(str(count)))
        },
        roc=np.column_stack([steps / count, accepted(steps)]),
    )


def _kinds(same: NDArray[np.bool_], folds: NDArray[np.integer]) -> NDArray[np.uint8]:
    """Number each fold's negatives and then its positives."""
    return 2 * folds.astype(np.uint8) + same


def _best_thresholds(
    values: Floats, same: NDArray[np.bool_], folds: NDArray[np.integer], count: int
) -> Floats:
    """Return, for each fold, the lowest threshold with the best accuracy on the others.

    A rising threshold gains one for each negative that it passes, and loses one for each positive.
    A histogram bounds that gain in each bin, so only the bins that could win are sorted.
    """
    low, high = values.min(), values.max()
    size = min(len(values) // 32 + 1, _MOST_CELLS // (2 * count))
    scaled = values - low
    scaled *= (size - 1) / max(high - low, 1e-30)
    bins = scaled.astype(np.uint16)
    cells = bins * np.uint16(2 * count) + _kinds(same, folds)
    own = np.bincount(cells, minlength=size * count * 2).reshape(size, count, 2)
    negatives, positives = (own.sum(axis=1, keepdims=True) - own).T
    gains = (negatives - positives).cumsum(axis=1)
    hopeful = gains + positives >= np.maximum(gains.max(axis=1, keepdims=True), 0)
    first, last = size, 0
    for could_win, sizes in zip(hopeful, negatives + positives, strict=True):
        filled = np.flatnonzero(sizes)  # a threshold also needs the scores on either side of it
        start, end = np.flatnonzero(could_win[filled])[[0, -1]]
        first, last = (
            min(first, int(filled[max(start - 1, 0)])),
            max(last, int(filled[: end + 2][-1])),
        )
    near = np.flatnonzero((bins >= first) & (bins <= last))
    near = near[values[near].argsort()]
    ranked, is_same, fold_of = values[near], same[near], folds[near]
    others = (fold_of != fold for fold in range(count))
    return np.clip(
        [_best_cut(ranked.compress(rows), is_same.compress(rows)) for rows in others],
        low - 1,
        high + 1,
    )


def _best_cut(ranked: Floats, same: NDArray[np.bool_]) -> float:
    """Return the lowest threshold with the best accuracy, midway between two sorted scores."""
    cuts = np.flatnonzero(np.r_[True, ranked[1:] > ranked[:-1], True])
    cut = cuts[(cuts - 2 * np.r_[0, same.cumsum()][cuts]).argmax()]
    if cut in (0, len(ranked)):
        return np.inf if cut else -np.inf
    return float(ranked[cut - 1] + ranked[cut]) / 2


def _area(negatives: Floats, positives: Floats) -> float:
    """Return the chance that a positive outscores a negative. A tie counts half."""
    below = negatives.searchsorted(positives)
    tied = negatives.take(below, mode="clip") == positives
    ties = negatives.searchsorted(positives[tied], "right") - below[tied]
    return float((below.sum() + ties.sum() / 2) / len(negatives) / len(positives))


def _equal_error(negatives: Floats, positives: Floats) -> float:
    """Return the rate at which the ROC curve's false accepts equal its false rejects."""

    def rates(bar: float, side: Literal["left", "right"] = "right") -> tuple[float, float]:
        rejects = positives.searchsorted(bar, side) / len(positives)
        return rejects, rejects + negatives.searchsorted(bar, side) / len(negatives)

    # The curve crosses as the threshold passes one score, of either kind.
    places = (
        (s, bisect_left(s, 1.0, key=lambda bar: rates(bar)[1])) for s in (negatives, positives)
    )
    bar = min(scores[place] for scores, place in places if place < len(scores))
    rejects, sums = zip(rates(bar, "left"), rates(bar), strict=True)
    return float(np.interp(1, sums, rejects))
