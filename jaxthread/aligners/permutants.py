"""A circular permutant follows its template in two pieces, which no one alignment can hold."""

import logging
from dataclasses import replace

import numpy as np

from jaxthread.aligners.pairing import LIKELY, Aligner, align_proteins
from jaxthread.io.alignments import one_word
from jaxthread.values.alignment import Alignment
from jaxthread.values.proteins import Template

SHORTEST_PIECE = 20
LEAST_GAIN = 10
"""Expected right pairs."""
ENDS_APART = 30.0
"""In angstroms. A protein whose ends lie further apart could hardly have them joined."""

log = logging.getLogger(__name__)


def pieces(aligner: Aligner, found: Alignment) -> list[Alignment]:
    """The two, if the query fits the template far better once that is opened elsewhere.

    It is tried where the query goes on past an end of the template, whose other end is unused.
    """
    query, template, trace = found.query, found.template, found.template.alpha_carbons
    sure = found.pairs[found.confidence > 0.5]
    if found.probability < LIKELY or len(sure) < SHORTEST_PIECE or found.is_given:
        return [found]
    before, after = sure[0], np.array([len(query), len(template)]) - sure[-1] - 1
    room, cut = max(
        (min(after[0], before[1]), sure[0, 1]), (min(before[0], after[1]), sure[-1, 1] + 1)
    )
    if room < SHORTEST_PIECE or np.linalg.norm(trace[0] - trace[-1]) > ENDS_APART:
        return [found]
    order = np.roll(np.arange(len(template)), -cut)
    opened = Template(
        name=template.name,
        sequence=template.sequence[cut:] + template.sequence[:cut],
        alpha_carbons=trace[order],
        numbers=template.numbers,
        plddt=None if template.plddt is None else template.plddt[order],
    )
    (both,) = align_proteins(aligner, [query], [opened])
    pairs = np.column_stack([both.pairs[:, 0], order[both.pairs[:, 1]]])
    sides = sorted((pairs[:, 1] >= cut, pairs[:, 1] < cut), key=lambda s: -both.confidence[s].sum())
    gain = min(both.confidence.sum() - found.confidence.sum(), both.confidence[sides[1]].sum())
    if gain < LEAST_GAIN or both.score < found.score - 1:
        return [found]
    log.warning(
        "%s is a circular permutant of %s, and follows it in two pieces",
        *(one_word(protein.name) for protein in (query, template)),
    )
    return [
        replace(
            found,
            pairs=pairs[side],
            confidence=both.confidence[side],
            expected_tm=both.expected_tm * both.confidence[side].sum() / both.confidence.sum(),
            probable=None,
        )
        for side in sides
    ]
