from dataclasses import replace

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from jaxthread.aligners.embedding import BatchedLanguageModel
from jaxthread.features.inputs import query_inputs, stack, structure_arrays
from jaxthread.features.shape import shape_of
from jaxthread.io.locations import SHIPPED
from jaxthread.io.weights import read_weights
from jaxthread.nets.contacts import contact_field
from jaxthread.nets.drnf import Drnf, DrnfConfig
from jaxthread.values.proteins import Profile
from train.stages import STAGES


@pytest.fixture(scope="module")
def weights():
    return read_weights(SHIPPED)


@pytest.fixture(scope="module")
def inputs(weights, capsid):
    ((_, embedding),) = BatchedLanguageModel(weights).embed([capsid.sequence], weights.projection)

    def at(size, protein=capsid):
        return stack([[query_inputs(protein, embedding, size), structure_arrays(protein, size)]])

    return at


@pytest.fixture(scope="module")
def run(weights):
    config, variables = weights.network("drnf")
    return jax.jit(lambda *sides: Drnf(config).apply(variables, *sides))


def test_padding_changes_nothing(run, inputs):
    tight, padded = run(*inputs(70)), run(*inputs(96))
    assert_allclose(padded.scores[:, :70, :70], tight.scores, atol=2e-3)
    assert_allclose(padded.relatedness, tight.relatedness, atol=2e-3)


def test_the_template_can_do_without_the_language_model(run, inputs):
    query, template = inputs(70)
    assert template.evidence().hidden is None
    assert np.diag(run(query, template).marginals[0]).mean() > 0.7


def test_profiles_are_read(run, inputs, capsid):
    frequencies = inputs(70)[0].evidence.residues[0, :, :20] / 2 + 1 / 40
    profiled = replace(capsid, profile=Profile(frequencies, np.log2(20 * frequencies)))
    plain, informed = run(*inputs(70)), run(*inputs(70, profiled))
    assert abs(informed.scores - plain.scores).max() > 0.05
    assert np.diag(informed.marginals[0]).mean() > 0.9


def test_geometry_ignores_rotation_but_not_reflection(capsid):
    trace, compiled = capsid.alpha_carbons, jax.jit(shape_of)
    moved = Rotation.random(random_state=0).apply(trace) + 50
    plain, turned, mirrored = (compiled(t, len(t)) for t in (trace, moved, -trace))
    for a, b in zip(plain[:4], turned[:4], strict=True):
        assert_allclose(a, b, atol=1e-4)
    assert abs(mirrored.local - plain.local).max() > 0.5


def test_the_field_is_the_sum_over_matches_that_do_not_cross():
    rng = np.random.default_rng(0)
    worth, contacts, matches = rng.random((4, 2, 4)), rng.random((5, 2, 5)), rng.random((4, 5))
    i, j, k, m = np.ogrid[:4, :5, :4, :5]
    expected = np.einsum("isk,km,jsm,ijkm->ij", worth, matches, contacts, (k - i) * (m - j) > 0)
    assert_allclose(
        contact_field(worth[None], contacts[None], matches[None])[0], expected, rtol=1e-5
    )


def test_the_paper_preset_has_the_papers_size(inputs):
    paper = Drnf(DrnfConfig(**STAGES["drnf"].presets["paper"]))
    shapes = jax.eval_shape(paper.init, jax.random.key(0), *inputs(70))
    assert 3e6 < sum(leaf.size for leaf in jax.tree.leaves(shapes["params"])) < 6e6
