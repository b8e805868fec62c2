"""Arguments of unusual types and shapes."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxthread import crf


@pytest.mark.parametrize("kind", [np.uint8, np.int8, jnp.bfloat16])
def test_a_length_of_a_narrow_type_is_that_length(kind):
    found = crf.log_partition(jnp.zeros((300, 8)), query_lengths=kind(100))
    assert found == pytest.approx(9.887, abs=1e-3)


def test_the_largest_length_of_its_type_has_a_global_end():
    total = partial(crf.log_partition, jnp.zeros((3, 127)), ends="global")
    assert total(template_lengths=np.int8(127)) == pytest.approx(total())


@pytest.mark.parametrize(
    "operation",
    [
        *(crf.log_partition, crf.marginals, crf.state_marginals, crf.expected_transitions),
        *(crf.entropy, crf.viterbi, crf.straight_through, crf.max_accuracy),
        lambda scores, **options: crf.sample(jax.random.key(0), scores, **options),
        lambda scores, **options: crf.log_probability(scores, scores, **options),
    ],
)
def test_an_empty_batch_gives_empty_results(operation):
    found = operation(jnp.zeros((2, 0, 4, 5)), query_lengths=np.zeros(0, int), ends="global")
    assert {leaf.shape[:2] for leaf in jax.tree.leaves(found)} == {(2, 0)}
