"""How well the score picks a related template out of a folder of unrelated ones."""

import numpy as np

from eval.benchmarks import Benchmarks
from eval.tables import print_table
from jaxthread.aligners import Aligner
from jaxthread.proteins import Protein
from jaxthread.search.ranking import rank
from train.splits import fold, superfamily

DECOYS = 49


def report(benchmarks: Benchmarks, aligner: Aligner, name: str, queries: int) -> None:
    """Each query meets the template of its pair and `DECOYS` of other folds from the same set."""
    cases, rng = benchmarks.cases(name), np.random.default_rng(0)
    labels = {domain: row["sccs"] for domain, row in benchmarks.domains().items()}
    pool = list({case.template.name: case.template for case in cases}.values())
    outcomes: dict[str, list[np.ndarray]] = {}
    for case in cases[:queries]:
        own, true = labels[case.query.name], labels[case.template.name]
        others = [template for template in pool if fold(labels[template.name]) != fold(own)]
        library = [case.template, *(others[i] for i in rng.permutation(len(others))[:DECOYS])]
        query = Protein(name=case.query.name, sequence=case.query.sequence)
        hits = next(rank(aligner, [query], library))
        is_true = np.array([hit.name == case.template.name for hit in hits])
        sure = np.array([hit.probability >= 0.9 for hit in hits])
        level = "same superfamily" if superfamily(own) == superfamily(true) else "same fold only"
        outcomes.setdefault(level, []).append(
            np.array(
                [is_true[0], is_true[:5].any(), (sure & is_true).sum(), (sure & ~is_true).sum()]
            )
        )
    print_table(
        f"{name}: one related template among {DECOYS} of other folds",
        [
            "relation",
            "queries",
            "first",
            "in the top 5",
            "given 0.9",
            "false hits given 0.9, a query",
        ],
        ([level, len(rows), *np.mean(rows, axis=0)] for level, rows in sorted(outcomes.items())),
    )
