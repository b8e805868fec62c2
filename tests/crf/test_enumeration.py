from functools import partial

import jax
import numpy as np
import pytest
from enumeration import enumerate_paths
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from scipy.stats import chisquare

from jaxthread import crf

CASES = [
    ((4, 5), "local", ()),
    ((5, 4), "semiglobal", ("gaps", "forbid")),
    ((4, 5), "global", ("gaps", "cell_transitions", "force")),
]
close = partial(assert_allclose, atol=1e-4, rtol=1e-5)


def random_problem(seed, shape, ends, extras, full=False):
    """Options with random true lengths, and NaN wherever those do not reach."""
    rng = np.random.default_rng(seed)
    n, m = shape if full else (rng.integers(1, size + 1) for size in shape)

    def cells(*trailing):
        values = np.full((*shape, *trailing), np.nan, np.float32)
        values[:n, :m] = rng.normal(size=(n, m, *trailing))
        return values

    force = np.zeros(shape, bool)
    force[rng.integers(n), rng.integers(m)] = True
    forbid = rng.random(shape) < 0.2
    forbid[0, m - 1] = False
    optional = {"gaps": cells(2), "cell_transitions": cells(3, 3), "force": force, "forbid": forbid}
    return 2 * cells(), {
        "query_lengths": np.int32(n),
        "template_lengths": np.int32(m),
        "transitions": rng.normal(size=(3, 3)).astype(np.float32),
        "ends": ends,
        **{name: optional[name] for name in extras},
    }


@pytest.mark.parametrize("case", CASES)
@given(seed=st.integers(0, 2**32 - 1))
def test_expectations(case, seed):
    scores, options = random_problem(seed, *case)
    truth = enumerate_paths(scores, **options)
    close(crf.log_partition(scores, **options), truth.log_z)
    close(crf.state_marginals(scores, **options), truth.mean(truth.visits))
    close(crf.expected_transitions(scores, **options), truth.mean(truth.switches))
    close(crf.entropy(scores, **options), truth.log_z - truth.mean(truth.scores))
    path = seed % len(truth.scores)
    close(
        crf.log_probability(scores, truth.matches[path], **options),
        truth.scores[path] - truth.log_z,
    )


@pytest.mark.parametrize("case", CASES)
@given(seed=st.integers(0, 2**32 - 1), temperature=st.sampled_from([1e-12, 1e-4, 0.1, 7.0]))
def test_decoders(case, seed, temperature):
    scores, options = random_problem(seed, *case)
    truth = enumerate_paths(scores, **options)
    best = crf.viterbi(scores, **options)
    close(best.score, truth.scores.max())
    assert_array_equal(best.matches, truth.matches[truth.scores.argmax()])

    smooth = crf.smoothed_viterbi(scores, temperature, **options)
    cooled = (truth.scores - truth.scores.max()) / temperature
    close(smooth.score, truth.scores.max() + temperature * logsumexp(cooled))
    close(smooth.matches, np.tensordot(np.exp(cooled - logsumexp(cooled)), truth.matches, 1))


@given(seed=st.integers(0, 2**32 - 1), cut=st.sampled_from([0.0, 0.2]))
def test_max_accuracy(seed, cut):
    scores, options = random_problem(seed, (4, 5), "local", ("force",))
    truth = enumerate_paths(scores, **options)
    gains = (truth.matches * (truth.mean(truth.matches) - cut)).sum((1, 2))
    found = crf.max_accuracy(scores, cut, **options)
    close(found.score, gains.max())
    close((found.matches * (truth.mean(truth.matches) - cut)).sum(), gains.max())


@pytest.mark.parametrize("case", CASES)
def test_samples_follow_the_distribution(case):
    scores, options = random_problem(1, *case, full=True)
    truth = enumerate_paths(scores, **options)
    keys = jax.random.split(jax.random.key(0), 4000)
    drawn = jax.vmap(lambda key: crf.sample(key, scores, **options))(keys)
    counts = (np.asarray(drawn)[:, None] == truth.matches).all((2, 3)).sum(0)
    assert counts.sum() == len(keys)
    expected = truth.probabilities * len(keys)
    common = expected > 5
    pooled = [np.append(values[common], values[~common].sum()) for values in (counts, expected)]
    assert chisquare(*pooled).pvalue > 1e-3


@pytest.mark.parametrize(
    ("shape", "expected"), [((2, 2), 1.7314291958), ((3, 4), 3.3107397690), ((5, 5), 4.6244162833)]
)
def test_default_transitions(shape, expected):
    close(crf.log_partition(np.zeros(shape)), expected)


def test_matches_that_are_no_alignment_have_probability_zero():
    crossing, shared, none = np.eye(2)[::-1], [[1, 1], [0, 0]], np.zeros((2, 2))
    matches = np.array([crossing, shared, np.transpose(shared), none])
    assert (crf.log_probability(np.zeros((4, 2, 2)), matches) == -np.inf).all()
