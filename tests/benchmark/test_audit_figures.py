"""Each figure of the audit, against scikit-learn, SciPy, brute force or a simulation."""

from itertools import combinations

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import det_curve, pairwise_distances, roc_curve, top_k_accuracy_score

from maskgen.benchmark.audit import all_pairs as all_pairs_module
from maskgen.benchmark.audit import identify as identify_module
from maskgen.benchmark.audit.all_pairs import all_pairs
from maskgen.benchmark.audit.catalogue import Catalogue
from maskgen.benchmark.audit.identify import identify, plan_search
from maskgen.benchmark.audit.intervals import Trials
from maskgen.benchmark.audit.rates import Errors, thresholds
from maskgen.benchmark.audit.vectors import Embedded


def strangers(count):
    return np.arange(2 * count).reshape(count, 2)


@pytest.mark.parametrize("decimals", [1, 6])
def test_a_threshold_keeps_to_its_target_as_closely_as_ties_allow(decimals):
    same = np.arange(6000) < 3000
    scores = np.random.default_rng(0).normal(3 * same).round(decimals).astype(np.float32)
    far, tar, _ = roc_curve(same, scores, drop_intermediate=False)
    bars = thresholds(scores[~same])
    assert list(bars) == [1, 0.1] and not thresholds(scores[:99])
    for target, bar in bars.items():
        rates, kept = Errors(same, strangers(6000)).rates(scores >= bar), far <= target / 100
        assert rates["fmr"] == pytest.approx(100 * far[kept].max())
        assert rates["fnmr"] == pytest.approx(100 - 100 * tar[kept].max())


@pytest.mark.parametrize("errors", [0, 3, 900, 3000])
def test_unrelated_pairs_get_wilsons_interval(errors):
    expected = stats.binomtest(errors, 3000).proportion_ci(method="wilson")
    found = Trials(strangers(3000)).rate("x", np.arange(3000) < errors)["x_interval"]
    assert found == pytest.approx([100 * end for end in expected], rel=1e-3, abs=1e-9)


def test_unrelated_pairs_get_the_paired_t_test():
    rng = np.random.default_rng(0)
    first = rng.random(600) < 0.8
    second = first ^ (rng.random(600) < 0.02)
    found = Trials(np.c_[range(600), range(600)]).difference("x", first, second)
    expected = stats.ttest_rel(100.0 * first, 100.0 * second)
    assert found["x_interval"] == pytest.approx(list(expected.confidence_interval()))
    assert found["x_p"] == pytest.approx(expected.pvalue)


def test_the_interval_is_that_of_a_bootstrap_over_people():
    rng = np.random.default_rng(0)
    missed = rng.random((200, 30)) < rng.beta(0.5, 2, (200, 1))
    people = np.repeat(np.arange(200), 30)
    found = Trials(np.c_[people, people]).rate("x", missed.ravel())["x_interval"]
    expected = stats.bootstrap([100 * missed.mean(axis=1)], np.mean, random_state=rng)
    assert found == pytest.approx(list(expected.confidence_interval), abs=0.3)


@pytest.mark.parametrize("count", [100, 3000])
def test_intervals_hold_the_true_rate_when_people_recur(count):
    """Some people match everyone. An interval over pairs would hold it about half of the time."""
    rng, held = np.random.default_rng(0), 0
    for _ in range(300):
        people = np.array(list(combinations(range(80), 2)))[rng.choice(3160, count, replace=False)]
        matched = rng.random(count) < rng.random(80)[people].prod(axis=1)
        low, high = Trials(people).rate("x", matched)["x_interval"]
        held += low <= 25 <= high
    assert 0.92 <= held / 300 <= 0.985


def population(metric, noise=1):
    """150 images of 30 people, of whom one has many. Some images share a photo or a picture."""
    rng = np.random.default_rng(1)
    person = rng.permutation(np.r_[np.arange(30), rng.integers(0, 30, 80), [7] * 40])
    vectors = rng.normal(size=(30, 16))[person] + noise * rng.normal(size=(150, 16)) + 0.3
    if metric == "cosine":
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    photo, rows, own = np.arange(150), np.arange(150), np.flatnonzero(person == 7)
    photo[own[1:4]], rows[own[3]] = own[0], own[2]
    fields = [{"status": "masked" if n % 3 else "unmasked"} for n in range(150)]
    images = Catalogue(fields, list(map(str, person)), person, photo, np.zeros((0, 2), int))
    vectors = vectors.astype(np.float32)
    scores = (metric == "cosine") - pairwise_distances(vectors.astype(float), metric=metric)
    return images, Embedded(vectors, rows, metric), scores


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
@pytest.mark.parametrize("block", [1, 2**22])
def test_all_pairs_in_blocks_equal_a_list_of_them(monkeypatch, metric, block):
    monkeypatch.setattr(all_pairs_module, "BLOCK", block)
    images, embedded, matrix = population(metric)
    clean = all_pairs(images, population(metric, 0.8)[1], split=False)
    found = all_pairs(images, embedded, clean)
    every = np.array(list(combinations(np.unique(embedded.rows), 2)))
    every = every[np.not_equal(*images.photo[every.T])]
    masks = images.masked[every].sum(axis=1)
    parts = [found, *found["scenarios"].values()]
    for part, pairs in zip(parts, [every, *(every[masks == n] for n in range(3))], strict=True):
        scores, people = matrix[tuple(pairs.T)], images.person[pairs]
        same = np.equal(*people.T)
        assert (part["genuine"], part["impostor"]) == (same.sum(), (~same).sum())
        assert [row["target_fmr"] for row in part["at_fmr"]] == list(thresholds(scores[~same]))
        far, frr, _ = det_curve(same, scores)
        one = 101 / same.sum()  # a score may share its bin with the threshold
        for row in part["at_fmr"]:
            best = 100 * frr[far <= row["target_fmr"] / 100].min()
            assert row["fmr"] <= row["target_fmr"] and row["fnmr"] == pytest.approx(best, abs=one)
        for fmr, fnmr in part["det"][:40]:
            assert fnmr == pytest.approx(100 * frr[far <= fmr / 100 + 1e-9].min(), abs=one)
        for row in part["at_fmr"] + part["at_clean_threshold"]:
            for name, value in Errors(same, people).rates(scores >= row["threshold"]).items():
                assert row[name] == pytest.approx(value), name
    bars = [
        [row["threshold"] for row in rows]
        for rows in (found["at_clean_threshold"], clean["at_fmr"])
    ]
    assert bars[0] == bars[1]


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_identification_agrees_with_scikit_learn(monkeypatch, metric):
    monkeypatch.setattr(identify_module, "BLOCK", 1)
    images, embedded, matrix = population(metric)
    gallery, probes = search = plan_search(images, has_baseline=False)
    assert not images.masked[gallery].any() and images.masked[probes].all()
    assert not set(images.photo[gallery]) & set(images.photo[probes])
    found, probes = identify(images, search, embedded, embedded), embedded.distinct(probes)
    owners, people = images.person[gallery], images.person[probes]
    mated, scores = np.isin(people, owners), matrix[np.ix_(probes, gallery)]
    assert 0 < found["mated_probes"] == mated.sum() < found["probes"]
    for rank in (1, 5):
        expected = top_k_accuracy_score(people[mated], scores[mated], k=rank, labels=owners)
        assert found[f"rank_{rank}"] == pytest.approx(100 * expected)


def test_the_open_set_miss_rate_is_that_of_searches_done_one_by_one():
    images, embedded, matrix = population("cosine", 0.6)
    images = Catalogue([{}] * 150, images.names, images.person, images.photo, images.sides)
    gallery, probes = search = plan_search(images, has_baseline=True)
    (row,) = identify(images, search, embedded, embedded)["open_set"]
    alarms, misses = [], []
    for probe in probes:
        scores = dict(zip(images.person[gallery], matrix[probe, gallery], strict=True))
        best, who = max(scores, key=scores.get), images.person[probe]
        misses.append(best != who or scores[who] < row["threshold"])
        alarms.append(max(s for p, s in scores.items() if p != who) >= row["threshold"] + 1e-6)
    assert sum(alarms) == len(probes) // 100
    assert (row["fpir"], row["fnir"]) == pytest.approx(100 * np.mean([alarms, misses], axis=1))
