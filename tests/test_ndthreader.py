from dataclasses import replace

import numpy as np

import jaxthread
from jaxthread.aligners.loading import load_aligner
from jaxthread.features.inputs import query_inputs
from jaxthread.runtime.padding import padded_size
from jaxthread.values.distances import CONTACT_BINS
from train.distogram import contact_precision


def test_the_distogram_beats_the_language_models_contacts(dehydrogenases):
    aligner, protein = load_aligner(), dehydrogenases[0]
    ((_, embedding),) = aligner.language.embed([protein.sequence], aligner.weights.projection)
    distogram = aligner.distogram(
        protein, query_inputs(protein, embedding, padded_size(len(protein)))
    )
    predicted = np.asarray(distogram.distogram)[..., :CONTACT_BINS].sum(-1)
    betas = np.where(np.isnan(protein.atom("CB")), protein.alpha_carbons, protein.atom("CB"))
    ours, theirs = (contact_precision(m, betas) for m in (predicted, embedding.attention[..., 0]))
    assert ours > theirs + 0.03


def test_a_template_with_nothing_to_trust_gives_an_empty_alignment(capsid):
    alignment = jaxthread.align(capsid.sequence, replace(capsid, plddt=np.full(70, 20.0)))
    assert (len(alignment.pairs), alignment.expected_tm) == (0, 0)
    assert alignment.probability < 0.001
