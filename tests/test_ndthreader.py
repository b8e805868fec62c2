from dataclasses import replace

import jax
import numpy as np
from numpy.testing import assert_allclose

import jaxthread
from jaxthread.aligners.loading import load_aligner
from jaxthread.features.inputs import DistanceInputs, query_inputs, stack, template_inputs
from jaxthread.values.distances import CONTACT_BINS
from train.distogram import contact_precision


def test_padding_changes_nothing(capsid, piece):
    aligner, protein = load_aligner(), piece(capsid, 0, 69)
    ((_, embedding),) = aligner.language.embed([protein.sequence], aligner.weights.projection)

    @jax.jit
    def run(first, second, query, template):
        distogram = aligner.distogram_net.bind(first).predict(query)
        return aligner.model.apply(second, DistanceInputs(query.evidence, distogram), template)

    variables = aligner.distogram_variables.here(), aligner.variables.here()
    tight, padded = (
        run(
            *variables,
            *stack([[f(protein, embedding, n) for f in (query_inputs, template_inputs)]]),
        )
        for n in (70, 84)
    )
    assert_allclose(padded.scores[:, :69, :69], tight.scores[:, :69, :69], atol=0.02)
    assert_allclose(padded.relatedness, tight.relatedness, atol=0.02)


def test_the_distogram_beats_the_language_models_contacts(dehydrogenases):
    aligner, protein = load_aligner(), dehydrogenases[0]
    ((_, embedding),) = aligner.language.embed([protein.sequence], aligner.weights.projection)
    predicted = aligner.distogram(protein, embedding)[..., :CONTACT_BINS].sum(-1, np.float32)
    betas = np.where(np.isnan(protein.atom("CB")), protein.alpha_carbons, protein.atom("CB"))
    ours, theirs = (contact_precision(m, betas) for m in (predicted, embedding.attention[..., 0]))
    assert ours > theirs + 0.03


def test_a_template_with_nothing_to_trust_gives_an_empty_alignment(capsid):
    alignment = jaxthread.align(capsid.sequence, replace(capsid, plddt=np.full(70, 20.0)))
    assert (len(alignment.pairs), alignment.expected_tm) == (0, 0)
    assert alignment.probability < 0.001
