from collections import Counter

import numpy as np
from numpy.testing import assert_allclose

from jaxthread.values.calibration import sigmoid
from train.logistic import logistic
from train.references import balanced, candidates, remote
from train.splits import split_superfamilies
from train.tables import Pair


def test_splits_share_no_superfamily():
    splits = split_superfamilies(
        f"a.{n // 4}.{n % 4}.{family}" for n in range(40) for family in (1, 2)
    )
    assert Counter(splits.values()) == {"train": 32, "val": 4, "test": 4}


def test_candidates_stay_within_a_fold():
    labels = {"a": "a.1.1.1", "b": "a.1.1.2", "c": "a.1.2.1", "d": "a.11.1.1"}
    assert sorted(candidates(labels, np.random.default_rng(0))) == [
        ("a", "b"),
        ("a", "c"),
        ("b", "c"),
    ]
    assert remote(labels, [("a", "b"), ("a", "c")]) == [("a", "c")]


def test_sampling_follows_the_papers_ratio():
    pairs = [Pair("q", "t", tm, 0, "1M") for tm in (0.45, 0.5, 0.7, 0.8, 0.95, 0.96) * 30]
    kept = Counter(pair.tm for pair in balanced(pairs, 60, np.random.default_rng(0)))
    assert kept == {0.5: 10, 0.7: 20, 0.8: 20, 0.95: 10}


def test_a_cigar_gives_the_pairs_either_way_round():
    pair = Pair("q", "t", 0.5, 0.6, "1I2M2D1M")
    assert pair.matches().tolist() == [[1, 0], [2, 1], [3, 4]]
    assert pair.swapped().matches().tolist() == [[0, 1], [1, 2], [4, 3]]


def test_logistic_recovers_its_coefficients_from_group_means():
    groups = np.random.default_rng(0).normal(size=(200, 3, 2))
    means = sigmoid(groups @ [1.5, -0.5]).mean(1)
    assert_allclose(logistic(list(groups), means, np.ones(200)), [1.5, -0.5], atol=0.02)
