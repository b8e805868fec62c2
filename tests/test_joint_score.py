"""A shortlisted hit's score, from the screen and the aligner together."""

from dataclasses import replace

import pytest

from jaxthread.aligners.loading import load_aligner
from jaxthread.io.coordinates import write_chain
from jaxthread.library.cascade import capped, searching
from jaxthread.library.indexing import templates_at
from jaxthread.values.proteins import Protein


def test_the_shortlist_is_scored_by_both_stages(capsid, dehydrogenases, piece, tmp_path):
    for template in (capsid, *(piece(dehydrogenases[1], n, n + 90) for n in (0, 110, 220))):
        write_chain(tmp_path / f"{template.name}.pdb", template)
    aligner, query = load_aligner(), Protein(name="query", sequence=capsid.sequence)
    with templates_at(tmp_path) as library, searching(aligner, library, 2) as search:
        screen, search.joint = search.screening.screen.calibration, None
        alone = search.rank(query)
        search.joint = replace(screen, joint=(0.5, *aligner.calibration.same_fold))
        both, hits = search.rank(query), search.hits(query)
    assert len(both.full) == 2
    for i, alignment in both.full.items():
        joint = alone.full[i].score + 0.5 * alone.screened[i]
        assert alignment.score == pytest.approx(capped(joint, both.ceiling))
        assert alignment.score < both.ceiling == max(one.score for one in alone.full.values())
    evalues = [hit.evalue for hit in hits]
    assert evalues == sorted(evalues)
    assert evalues == [4 * screen.false_share(hit.alignment.score) for hit in hits]
