"""Cross-validated accuracy and ROC measures, all exact."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from maskgen.benchmark.settings import MAX_FOLDS
from maskgen.errors import MaskgenError

Floats = NDArray[np.float64]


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
    if len(folds) == 0 or folds.min() < 0 or not 1 <= folds.max() < MAX_FOLDS:
        raise MaskgenError(f"scoring needs from 2 to {MAX_FOLDS} folds, with pairs of both kinds")
    counts = np.array(
        [np.bincount(folds[kind], minlength=folds.max() + 1) for kind in (~same, same)]
    )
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

    order = values.argsort()
    ranked, is_same, fold_of = values[order], same[order], folds[order]
    others = (fold_of != fold for fold in range(len(sizes)))
    thresholds = np.array([_best_threshold(ranked[rows], is_same[rows]) for rows in others])
    thresholds = thresholds.clip(ranked[0] - 1, ranked[-1] + 1)
    correct = (values >= thresholds[folds]) == same

    # The ROC curve, from the highest threshold down, in counts of false and true accepts.
    negatives, positives = _passed(ranked, is_same)[1:]
    count = int(negatives[-1])
    false, tar = count - negatives[::-1], 1 - positives[::-1] / positives[-1]
    far = false / count

    def accepted(allowed: ArrayLike) -> Floats:
        return tar[np.searchsorted(false, np.asarray(allowed), side="right") - 1]

    steps = np.unique(np.r_[0, np.geomspace(1, count, 200), np.linspace(0, count, 100)].round())
    return Metrics(
        folds=100 * np.bincount(folds, correct) / sizes,
        thresholds=thresholds,
        correct=correct,
        auc=float(np.diff(far) @ (tar[1:] + tar[:-1]) / 2),
        eer=100 * float(np.interp(1, far + tar, far)),
        tar_at_far={
            1 / 10**power: 100 * float(accepted(count // 10**power))
            for power in range(1, len(str(count)))
        },
        roc=np.column_stack([steps / count, accepted(steps)]),
    )


def _passed(ranked: Floats, same: NDArray[np.bool_]) -> tuple[NDArray[np.intp], ...]:
    """Return each cut between unequal sorted scores, and the negatives and positives below it."""
    cuts = np.flatnonzero(np.r_[True, ranked[1:] > ranked[:-1], True])
    positives = np.r_[0, same.cumsum()][cuts]
    return cuts, cuts - positives, positives


def _best_threshold(ranked: Floats, same: NDArray[np.bool_]) -> float:
    """Return the lowest threshold with the best accuracy, midway between two sorted scores."""
    cuts, negatives, positives = _passed(ranked, same)
    cut = cuts[(negatives - positives).argmax()]
    if cut in (0, len(ranked)):
        return np.inf if cut else -np.inf
    return float(ranked[cut - 1] + ranked[cut]) / 2
