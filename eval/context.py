"""What a domain's alignment loses when the query has a tag, a linker and another domain."""

from collections.abc import Sequence

import numpy as np

from eval.accuracy import aligned, recall_precision_f1
from eval.benchmarks import Benchmarks, Case
from eval.tables import print_table
from jaxthread.aligners.pairing import Aligner, align_proteins
from jaxthread.values.proteins import Protein
from train.splits import fold

TAGS = ("MRGSHHHHHHGMASMTGGQQMGRDLYDDDDKDP", "MKHHHHHHPMSDYDIPTTENLYFQGAM", "MEQKLISEEDLGS")
LINKERS = ("KESGSVSSEQLAQFRSLD", "EGKSSGSGSESKST", "GSTSGSGKPGSGEGSTKG", "PSTPPTPSPSTPPTPSPS")
"""Neither these nor the tags are among those that training adds."""
COMPANION_LENGTHS = range(80, 201)


def in_context(
    case: Case, companions: Sequence[str], others: int, rng: np.random.Generator
) -> tuple[Protein, int]:
    """The longer query, and where the domain starts in it."""
    before, after = TAGS[rng.integers(len(TAGS))], ""
    for _ in range(others):
        linker, other = (some[int(rng.integers(len(some)))] for some in (LINKERS, companions))
        if rng.random() < 0.5:
            after += linker + other
        else:
            before += other + linker
    return Protein(name=case.query.name, sequence=before + case.query.sequence + after), len(before)


def in_chains(
    benchmarks: Benchmarks, split: str, limit: int | None, others: int = 1
) -> tuple[list[Case], list[tuple[Protein, int]]]:
    """Some pairs, and each one's query with a tag and so many domains of other folds."""
    domains, every = benchmarks.domains(), benchmarks.cases(split)
    rng = np.random.default_rng(0)
    cases = [every[i] for i in rng.permutation(len(every))[:limit]]
    companions = [
        (fold(row["sccs"]), row["sequence"].upper())
        for row in domains.values()
        if row["split"] == split and len(row["sequence"]) in COMPANION_LENGTHS
    ]
    longer = []
    for case in cases:
        folds = {fold(domains[side.name]["sccs"]) for side in (case.query, case.template)}
        foreign = [sequence for own, sequence in companions if own not in folds]
        longer.append(in_context(case, foreign, others, rng))
    return cases, longer


def report(benchmarks: Benchmarks, aligner: Aligner, split: str, limit: int | None) -> None:
    cases, longer = in_chains(benchmarks, split, limit)
    inside = align_proteins(aligner, [query for query, _ in longer], [c.template for c in cases])
    values = np.array(
        [
            [
                recall_precision_f1(pairs, case.reference)[:2]
                for pairs in (alone.pairs, joined.pairs - [start, 0])
            ]
            for case, alone, joined, (_, start) in zip(
                cases, aligned(aligner, cases), inside, longer, strict=True
            )
        ]
    )
    lost = values[:, 0, 0] - values[:, 1, 0]
    groups = {"all": np.ones(len(cases), bool), "new folds": np.array([c.new_fold for c in cases])}
    print_table(
        f"{split}: the query with a tag, a linker and another domain",
        [
            "pairs",
            *("recall alone", "recall in context", "precision alone", "precision in context"),
            *("recall lost", "its standard error"),
        ],
        (
            [
                f"{label} ({some.sum()})",
                *values[some].mean(0).T.ravel(),
                lost[some].mean(),
                lost[some].std() / max(1, some.sum() - 1) ** 0.5,
            ]
            for label, some in groups.items()
            if some.any()
        ),
    )
