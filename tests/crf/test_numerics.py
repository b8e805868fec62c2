from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from Bio.Align import PairwiseAligner, substitution_matrices
from numpy.testing import assert_allclose, assert_array_equal

from jaxthread import crf
from jaxthread.crf.execution import KERNEL_HINT_TESTED, all_at_once, cpu_layout, in_lanes
from jaxthread.crf.lattice import Strips
from jaxthread.crf.options import pose
from jaxthread.crf.paths import trace
from jaxthread.crf.posterior import posterior


def log_space_marginals(scores):
    """Forward and backward in float64 with NumPy, row by row."""
    (mm, mx, my), (xm, xx, xy), (ym, _, yy) = crf.TRANSITIONS
    add = np.logaddexp

    def forward(scores):
        ramp = yy * np.arange(scores.shape[1])
        m = x = y = np.full(scores.shape[1], -np.inf)
        for row in scores:
            into = add(add(m + mm, x + xm), y + ym)
            m, x = row + add(0, np.append(-np.inf, into[:-1])), add(m + mx, x + xx)
            y = np.append(-np.inf, (add.accumulate(add(m + my, x + xy) - ramp) + ramp)[:-1])
            yield m

    # The default table prices a gap the same from either end, so backward is forward reversed.
    before = np.array(list(forward(scores)))
    after = np.array(list(forward(scores[::-1, ::-1])))[::-1, ::-1]
    return np.exp(before + after - scores - add.reduce(before.ravel()))


def test_float32_holds_on_large_lattices_with_large_scores():
    rng = np.random.default_rng(0)
    noise = rng.uniform(-30, 30, (2000, 2000))
    rivals = np.full((2000, 2000), -30.0)
    strong, steps = rng.uniform(20, 30, 990), np.arange(990)
    rivals[steps, steps + 1000], rivals[steps + 1000, steps] = strong, rng.permutation(strong)
    for scores in (noise.astype(np.float32), rivals.astype(np.float32)):
        expected = log_space_marginals(scores.astype(np.float64))
        assert_allclose(crf.marginals(scores), expected, atol=1e-3)
    assert expected[500, 1500] == pytest.approx(0.5)


@pytest.mark.parametrize("shape", [(19, 27), (27, 19)])
def test_strips_agree_with_the_accelerator_layout(shape):
    rng = np.random.default_rng(0)
    options = {
        "gaps": rng.normal(size=(*shape, 2)),
        "cell_transitions": rng.normal(size=(*shape, 3, 3)),
        "ends": "semiglobal",
    }
    lattices = pose(rng.normal(size=(3, *shape)), options).lattices

    def everything(layout, lattice):
        return *posterior(layout, lattice, ("matches", "gaps", "transitions")), trace(
            layout, lattice
        )

    whole = jax.jit(partial(all_at_once, everything))(lattices)
    cut = jax.jit(partial(in_lanes, everything, Strips(*shape, 7, KERNEL_HINT_TESTED)))(lattices)
    for a, b in zip(whole, cut, strict=True):
        assert_allclose(a, b, atol=1e-5)


def test_a_batch_that_does_not_divide_into_lanes():
    scores = np.random.default_rng(0).normal(size=(163, 9, 12)).astype(np.float32)
    assert len(scores) % cpu_layout(*scores.shape)[0]
    assert_allclose(crf.marginals(scores), [log_space_marginals(s) for s in scores], atol=1e-5)
    drawn = crf.sample(jax.random.key(0), scores)
    assert np.isfinite(crf.alignment_score(scores, drawn)).all()


@pytest.mark.parametrize("ends", ["local", "global"])
def test_hard_limit_is_biopythons_score(ends):
    blosum = substitution_matrices.load("BLOSUM62")
    aligner = PairwiseAligner(
        mode=ends, substitution_matrix=blosum, open_gap_score=-7, extend_gap_score=-1
    )
    rng = np.random.default_rng(0)
    queries, templates = rng.integers(20, size=(20, 150)), rng.integers(20, size=(20, 170))
    n, m = rng.integers(10, 151, 20), rng.integers(10, 171, 20)
    letters = np.array(list(blosum.alphabet))
    expected = [
        aligner.score("".join(letters[q[:a]]), "".join(letters[t[:b]]))
        for q, t, a, b in zip(queries, templates, n, m, strict=True)
    ]
    scores = np.array(blosum)[queries[:, :, None], templates[:, None]]
    options = {"query_lengths": n, "template_lengths": m, "transitions": crf.affine_gaps(-7, -1)}
    assert_array_equal(crf.viterbi(scores, ends=ends, **options).score, expected)
    assert_allclose(
        crf.smoothed_viterbi(scores, 1e-5, ends=ends, **options).score, expected, atol=0.01
    )


def test_no_nan_from_impossible_pairs_short_proteins_or_padding():
    scores = np.random.default_rng(0).normal(size=(5, 4, 6)).astype(np.float32)
    scores[0, 1], scores[1], scores[2, 1:], scores[3, 2:] = -np.inf, -np.inf, np.nan, np.inf
    lengths = np.array([4, 4, 1, 2, 0])

    def total(scores, table, temperature):
        options = {"query_lengths": lengths, "transitions": table}
        smooth = crf.smoothed_viterbi(scores, temperature, **options)
        return (smooth.matches**2).sum() + smooth.score.sum() + crf.entropy(scores, **options).sum()

    value, gradients = jax.value_and_grad(total, (0, 1, 2))(scores, np.array(crf.TRANSITIONS), 0.3)
    assert value == -np.inf
    assert all(np.isfinite(gradient).all() for gradient in gradients)
    best = crf.viterbi(scores, query_lengths=lengths)
    assert_array_equal(best.matches.any((1, 2)), [True, False, True, True, False])
    assert_array_equal(np.isfinite(best.score), [True, False, True, True, False])


def test_a_single_cell():
    assert crf.marginals([[-3.0]]) == pytest.approx(1)
    assert crf.viterbi([[-3.0]]).score == -3


def test_bfloat16_accumulates_in_float32():
    scores = jnp.asarray(np.random.default_rng(0).normal(size=(60, 60)), jnp.bfloat16)
    assert_array_equal(crf.marginals(scores), crf.marginals(scores.astype(jnp.float32)))


def test_scores_past_the_range_give_nan_not_a_wrong_number():
    assert np.isnan(crf.log_partition(np.full((5, 5), 1e9)))


def test_mistakes_are_named():
    with pytest.raises(TypeError, match="query_length"):
        crf.marginals(np.zeros((2, 2)), query_length=1)
    with pytest.raises(ValueError, match="semiglobal"):
        crf.marginals(np.zeros((2, 2)), ends="glocal")
