"""Which hits to report, and which to build a model on."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Bool

from jaxthread.aligners.pairing import LIKELY
from jaxthread.values.alignment import Alignment
from jaxthread.values.hit import Hit
from jaxthread.values.numbering import runs_of
from jaxthread.values.parts import Residues, covered_domains

SHORTLIST = 32
"""So many of a library's templates get the whole aligner."""
SHORTEST_DOMAIN = 45
MOST_DOMAINS = 16
TEMPLATES_PER_DOMAIN = 4
MOST_TEMPLATES = 32
"""Of one model."""


def coverage(alignment: Alignment) -> Bool[np.ndarray, " query"]:
    """The query's residues that are matched, or lie in an insertion too short to be a domain."""
    covered = np.zeros(len(alignment.query), bool)
    sure = alignment.pairs[
        alignment.confidence >= 0.5 * np.median(alignment.confidence.tolist() or 0), 0
    ]
    for run in np.split(sure, np.flatnonzero(np.diff(sure) > SHORTEST_DOMAIN) + 1):
        covered[run.min(initial=len(covered)) : run.max(initial=-1) + 1] = True
    return covered


def leaders(alignments: Iterable[Alignment]) -> list[Alignment]:
    """Of these, best first, each likely one that mostly covers a part that no better one does."""
    chosen: list[Alignment] = []
    taken: np.ndarray | bool = False
    for alignment in (a for a in alignments if a.probability >= LIKELY):
        covered = coverage(alignment)
        if 2 * (covered & ~np.asarray(taken)).sum() > covered.sum():
            chosen.append(alignment)
            taken = taken | covered
    return chosen


def uncovered(alignments: Sequence[Alignment]) -> list[range]:
    """The stretches of the query, long enough to be domains, that none of these covers."""
    covered = np.sum([coverage(a) for a in alignments], axis=0)
    return [run for run in runs_of(covered == 0) if len(run) >= SHORTEST_DOMAIN]


def best(hits: Iterable[Hit], top: int) -> list[Hit]:
    """Best first. Among the `top` (0 for all), each domain's best hit has a place."""
    ranked = sorted(hits, key=lambda hit: (-hit.alignment.score, hit.name))
    if not top:
        return ranked
    leading = leaders(hit.alignment for hit in ranked if hit.stage == "full")
    kept = sorted(range(len(ranked)), key=lambda i: i > 0 and ranked[i].alignment not in leading)[
        :top
    ]
    return [ranked[i] for i in sorted(kept)]


def distinct(alignments: Sequence[Alignment], domains: Sequence[Residues]) -> list[Alignment]:
    """Of one template's, the best, and each likely one that lies on another part of the query.

    A likely one that spans several domains comes first, since it knows their arrangement.
    """

    def standing(alignment: Alignment) -> tuple[int, float]:
        spanned = len(covered_domains(alignment, domains))
        return spanned * (alignment.probability >= LIKELY), alignment.score

    ranked = sorted(alignments, key=standing, reverse=True)
    return sorted(leaders(ranked) or ranked[:1], key=lambda alignment: -alignment.score)


def for_modelling(hits: Sequence[Hit]) -> list[Alignment]:
    """The first hit, the best for each other part, and each domain's most promising ones."""
    likely = [hit for hit in hits if hit.stage == "full" and hit.probability >= LIKELY]
    leading = [hits[0].alignment, *leaders(hit.alignment for hit in likely)[:MOST_DOMAINS]]
    chosen = dict.fromkeys(leading)
    taken: dict[int, set[str]] = defaultdict(set)
    for hit in sorted(likely, key=lambda hit: (hit.alignment not in chosen, -hit.expected_tm)):
        sequence, own = hit.alignment.template.sequence, [taken[d] for d in hit.domains or (0,)]
        # Copies of one chain would add nothing to each other.
        if any(len(used) < TEMPLATES_PER_DOMAIN and sequence not in used for used in own):
            chosen[hit.alignment] = None
            for used in own:
                used.add(sequence)
    return list(chosen)[:MOST_TEMPLATES]
