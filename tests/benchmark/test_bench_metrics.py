"""The metrics, against a brute-force search, scikit-learn and SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score, roc_curve

from maskgen.benchmark.metrics import compute_metrics
from maskgen.errors import MaskgenError


@st.composite
def scored_pairs(draw):
    """Scores from useless to perfect, negative too, and from no ties to nothing but ties."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    count = draw(st.sampled_from([20, 67, 600, 2500]))
    same = np.r_[[True] * 10, [False] * 10, rng.random(count - 20) < draw(st.floats(0.1, 0.9))]
    scores = rng.normal(same * draw(st.sampled_from([-1, 0, 1, 9])), 1)
    scores = scores.round(draw(st.sampled_from([-2, 0, 1, 6]))).astype(np.float32)
    scores[-1] *= draw(st.sampled_from([1, 1, 30]))  # an outlier leaves most bins empty
    return scores.astype(float), same, np.arange(count) % 10


@given(scored_pairs())
def test_each_fold_takes_the_best_threshold_of_the_others(case):
    scores, same, folds = case
    metrics = compute_metrics(scores, same, folds)
    for fold in range(10):
        test = folds == fold
        values = np.unique(scores[~test])
        bars = np.r_[-np.inf, (values[1:] + values[:-1]) / 2, np.inf]
        best = bars[((scores[~test] >= bars[:, None]) == same[~test]).sum(axis=1).argmax()]
        right = (scores[test] >= best) == same[test]
        assert (metrics.correct[test] == right).all()
        assert metrics.folds[fold] == pytest.approx(100 * right.mean())
    assert metrics.standard_error == pytest.approx(stats.sem(metrics.folds))
    assert metrics.std == pytest.approx(3 * metrics.standard_error)


@given(scored_pairs())
def test_roc_measures_agree_with_scikit_learn(case):
    scores, same, folds = case
    metrics = compute_metrics(scores, same, folds)
    far, tar, _ = roc_curve(same, scores, drop_intermediate=False)
    assert metrics.auc == pytest.approx(roc_auc_score(same, scores))
    assert metrics.eer == pytest.approx(100 * np.interp(1, far + tar, far))
    assert list(metrics.tar_at_far) == [f for f in (0.1, 0.01, 0.001) if f * (~same).sum() >= 1]
    for limit, rate in [*metrics.tar_at_far.items(), *(metrics.roc * (1, 100))]:
        assert rate == pytest.approx(100 * tar[far <= limit + 1e-12].max())


def test_the_scores_are_left_as_they_were():
    scores = np.random.default_rng(0).random(40)
    before = scores.copy()
    compute_metrics(scores, np.arange(40) % 2, np.arange(40) // 4)
    assert (scores == before).all()


@pytest.mark.parametrize(
    ("scores", "same", "folds", "message"),
    [
        ([1, 0, np.nan, 0], [1, 0, 1, 0], [0, 0, 1, 1], "1 scores are NaN"),
        ([1, 0, 1, 0], [1, 0, 1, 1], [0, 0, 1, 1], "fold 2 has no different-person"),
        ([1, 0], [1, 0], [0, 0], "from 2 to 100 folds"),
        ([1, 0, 1], [1, 0], [0, 1], "of one length"),
    ],
)
def test_what_cannot_be_scored_gives_no_number(scores, same, folds, message):
    with pytest.raises(MaskgenError, match=message):
        compute_metrics(scores, same, folds)
