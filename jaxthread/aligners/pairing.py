"""Aligning many pairs, a query to the best of several chains, and repeats."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, islice
from typing import Any, Protocol

from jaxthread.aligners.decoding import Decoding
from jaxthread.io.alignments import one_word
from jaxthread.runtime.padding import padded_size
from jaxthread.values.alignment import Alignment
from jaxthread.values.proteins import Protein, Template

LIKELY = 0.5
"""A hit of lower probability is not taken for a real one."""
# A query's encoding grows with the square of its length: this many cells take about 300 MB.
QUERY_CELLS_AT_ONCE = 4_000_000

log = logging.getLogger(__name__)


class Aligner(Protocol):
    """Each protein is encoded once, in a form that is the aligner's own, and then meets many."""

    def encode_queries(self, queries: Sequence[Protein]) -> list[Any]: ...

    def encode_templates(self, templates: Sequence[Template]) -> list[Any]: ...

    def align(
        self, encoded_pairs: Sequence[tuple[Any, Any]], decoding: Decoding | None = None
    ) -> list[Alignment]: ...


def align_proteins(
    aligner: Aligner,
    queries: Sequence[Protein],
    templates: Sequence[Template],
    decoding: Decoding | None = None,
) -> list[Alignment]:
    """Align each query to the template beside it, holding few queries' encodings at a time."""
    library = aligner.encode_templates(templates)
    shares: dict[int, list[int]] = defaultdict(list)
    cells = 0
    order = sorted(range(len(queries)), key=lambda i: (len(queries[i]), queries[i].sequence))
    for sequence, members in groupby(order, lambda i: queries[i].sequence):
        cells += padded_size(len(sequence)) ** 2
        shares[cells // QUERY_CELLS_AT_ONCE] += members

    def aligned(share: list[int]) -> dict[int, Alignment]:
        encoded = aligner.encode_queries([queries[i] for i in share])
        pairs = [(query, library[i]) for query, i in zip(encoded, share, strict=True)]
        return dict(zip(share, aligner.align(pairs, decoding), strict=True))

    found = dict(item for share in shares.values() for item in aligned(share).items())
    return [found[i] for i in range(len(queries))]


def align_to_best(
    aligner: Aligner,
    queries: Sequence[Protein],
    choices: Sequence[Sequence[Template]],
    decoding: Decoding,
) -> list[Alignment]:
    """`align_proteins`, where each query has a file's chains to choose from."""
    asked = [query for query, some in zip(queries, choices, strict=True) for _ in some]
    found = iter(align_proteins(aligner, asked, [t for some in choices for t in some], decoding))
    chosen = []
    for some in choices:
        best, *others = sorted(islice(found, len(some)), key=lambda alignment: -alignment.score)
        if others:
            first, second = (f"{a.template.chain} ({a.probability:.2f})" for a in (best, others[0]))
            note = f"Of {len(some)} different chains, {first} fits best; next is {second}."
            log.warning("%s: %s", one_word(best.template.name), note)
            best = replace(best, template=replace(best.template, note=note))
        chosen.append(best)
    return chosen


def further_hits(
    aligner: Aligner, first: Alignment, most: int, decoding: Decoding
) -> list[Alignment]:
    """`first`, and the likely alignments in other registers, up to `most` in all."""
    found = [first]
    if most < 2:
        return found
    (query,), (template,) = (
        aligner.encode_queries([first.query]),
        aligner.encode_templates([first.template]),
    )
    while len(found) < most and len(found[-1].pairs):
        elsewhere = replace(decoding, anchors=(), earlier=[hit.pairs for hit in found])
        (hit,) = aligner.align([(query, template)], elsewhere)
        if hit.probability < LIKELY or not len(hit.pairs):
            break
        found.append(hit)
    return found
