from itertools import combinations

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxthread
from jaxthread import crf
from jaxthread.aligners.potential import Objective, admm, dfire, four_starts

ROWS, COLUMNS, BINS, CASES = 4, 5, 3, 40


def every_alignment():
    for count in range(1, ROWS + 1):
        for rows in combinations(range(ROWS), count):
            for columns in combinations(range(COLUMNS), count):
                yield list(zip(rows, columns, strict=True))


def test_admm_against_exhaustive_search():
    rng = np.random.default_rng(0)
    scores = rng.normal(0, 1, (CASES, ROWS, COLUMNS)).astype(np.float32)
    potential = rng.normal(0, 0.15, (CASES, ROWS, BINS, ROWS)).astype(np.float32)
    potential += potential.swapaxes(1, 3)
    bins = np.triu(rng.integers(BINS, size=(CASES, COLUMNS, COLUMNS)))
    bins += np.triu(bins, 1).swapaxes(1, 2)
    options = {"transitions": crf.affine_gaps(0.0, 0.0)}

    def selection(case, pairs):
        pairwise = sum(
            potential[case, i, bins[case, j, m], k] for (i, j), (k, m) in combinations(pairs, 2)
        )
        return sum(scores[case, i, j] for i, j in pairs) + pairwise * (1 + 5 / len(pairs))

    @jax.jit
    def solve():
        starts = four_starts(scores, options)
        return starts[0], admm(
            Objective(scores, options, potential, jax.nn.one_hot(bins, BINS, axis=2)), starts
        )

    viterbi, found = jax.device_get(solve())
    reached, start = (
        np.array([selection(c, np.argwhere(m[c])) for c in range(CASES)])
        for m in (found.matches, viterbi)
    )
    best = np.array(
        [max(selection(case, pairs) for pairs in every_alignment()) for case in range(CASES)]
    )
    assert_allclose(found.score, reached, atol=1e-4)
    assert (reached >= start - 1e-4).all()
    # ADMM finds a local optimum. It should close most of the gap from Viterbi to the best.
    assert (best - reached).sum() < 0.35 * (best - start).sum()
    assert (reached > best - 1e-4).mean() > 0.5


def test_dfire_follows_its_formula():
    shares = np.random.default_rng(0).dirichlet(np.full(14, 50.0), (1, 8, 8))
    shares[0, 1, 7] = np.eye(14)[13]
    scores = np.asarray(dfire(shares))[0]
    expected = np.log(shares[0, 0, 7, 5] / shares[0, 0, 7, 12]) - 1.61 * np.log(8.5 / 15.5)
    assert scores[0, 5, 7] == pytest.approx(expected, abs=0.15)
    assert not scores[0, :, 5].any()
    assert not scores[1, :, 7].any()


def test_the_admm_method_aligns_a_remote_domain(dehydrogenases, piece):
    query, template = (piece(protein, 0, 90) for protein in dehydrogenases)
    by_admm, default = (jaxthread.align(query.sequence, template, method=m) for m in ("admm", None))
    shared = {*map(tuple, by_admm.pairs)} & {*map(tuple, default.pairs)}
    assert len(shared) > 0.7 * len(default.pairs)
