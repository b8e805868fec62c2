"""Search over one split, all against all: sensitivity, calibration and threading."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from eval.benchmarks import Benchmarks, Target
from eval.tables import print_table
from jaxthread.aligners.networks import NetworkAligner
from jaxthread.library.cascade import Ranking, Search, highest, searching
from jaxthread.library.store import open_library
from jaxthread.values.calibration import sigmoid
from jaxthread.values.proteins import Protein

LEVELS = ("family", "superfamily", "fold")
FAMILY, SUPERFAMILY, FOLD, OTHER, SELF = range(5)
EVALUES = (0.01, 0.1, 1, 10)
DECOYS = 15


def relations(labels: np.ndarray, query: int) -> np.ndarray:
    """Of each domain to one of them. `labels` is [domain, 4], from class to family."""
    shared = np.cumprod(labels == labels[query], axis=1).sum(1)
    found = np.minimum(4 - shared, OTHER)
    found[query] = SELF
    return found


def sensitivity(order: Sequence[int], related: np.ndarray) -> list[float]:
    """Foldseek's: at each level, the share of relatives above the first hit of another fold."""
    ranked = related[list(order)]
    found = Counter(ranked[np.cumsum(ranked == OTHER) == 0].tolist())
    return [found[level] / (related == level).sum() for level in range(len(LEVELS))]


def stage_orders(search: Search, ranking: Ranking, length: int) -> dict[str, list[int]]:
    """The ranking that each stage would give if it were the last."""
    assert search.screening
    cosines = search.screening.cosines(ranking.query, range(length))
    return {
        "keys": highest(cosines, len(cosines)).tolist(),
        "screen": sorted(ranking.screened, key=lambda i: -ranking.screened[i]),
        "whole search": list(ranking.standing()),
    }


def threading(search: Search, ranking: Ranking, target: Target, allowed: np.ndarray) -> list[float]:
    five = [i for i in ranking.standing() if allowed[i]][:5]
    scores = [target.alignment_tm(hit.alignment) for hit in search.report(ranking, five)]
    return [scores[0], max(scores)]


def evalues(search: Search, ranking: Ranking, chosen: Sequence[int]) -> np.ndarray:
    assert search.screening
    standing = ranking.standing()
    by = (search.aligner if i in ranking.full else search.screening.screen for i in chosen)
    shares = [
        aligner.calibration.false_share(standing[i]) for aligner, i in zip(by, chosen, strict=True)
    ]
    return len(search.entries) * np.array(shares)


def report_decoys(search: Search, sequences: Sequence[str], rng: np.random.Generator) -> None:
    kinds = {
        "shuffled": ["".join(rng.permutation(list(s))) for s in sequences[:DECOYS]],
        "low complexity": [
            unit * (140 // len(unit)) for unit in ("A", "Q", "GS", "PPG", "EK", "EAAAK", "L", "NQ")
        ],
        "shuffled, 1,000 residues": ["".join(rng.choice(list("".join(sequences)), 1000))],
    }
    rows = []
    for kind, decoys in kinds.items():
        firsts = [search.hits(Protein(name=kind, sequence=s), top=1)[0].probability for s in decoys]
        rows.append([kind, len(decoys), float(np.median(firsts)), max(firsts)])
    print_table(
        "Queries with no fold", ["kind", "queries", "median first probability", "highest"], rows
    )


def report(
    benchmarks: Benchmarks, aligner: NetworkAligner, split: str, limit: int | None, shortlist: int
) -> None:
    domains, rng = benchmarks.domains(), np.random.default_rng(0)
    trained = {
        tuple(row["sccs"].split(".")[:2]) for row in domains.values() if row["split"] == "train"
    }
    with (
        open_library(benchmarks.library(split)) as library,
        searching(aligner, library, shortlist) as search,
    ):
        labels = np.array([domains[entry.name]["sccs"].split(".") for entry in search.entries])
        usable = [
            i for i in range(len(labels)) if {FAMILY, SUPERFAMILY, FOLD} <= {*relations(labels, i)}
        ]
        queries = rng.permutation(usable)[:limit].tolist()
        stages: dict[str, list[list[float]]] = {}
        passed, sure, false, threaded, sequences = [], [], [], [], []
        for query in queries:
            target, related = (
                Target.of(library.template(search.entries[query])),
                relations(labels, query),
            )
            ranking = search.rank(target.query, top=1)
            orders = stage_orders(search, ranking, len(target.query))
            for stage, order in orders.items():
                stages.setdefault(stage, []).append(sensitivity(order, related))
            kept = orders["keys"][: len(labels) // 14], list(ranking.screened), list(ranking.full)
            passed.append(
                [
                    [(related[k] == level).sum() / (related == level).sum() for level in range(3)]
                    for k in kept
                ]
            )
            standing = ranking.standing()
            sure += [related[i] for i, s in standing.items() if sigmoid(s) >= 0.9 and i != query]
            wrong = evalues(search, ranking, [i for i in standing if related[i] == OTHER])
            false.append([(wrong <= cut).sum() for cut in EVALUES])
            threaded.append(
                threading(search, ranking, target, (related != FAMILY) & (related != SELF))
            )
            sequences.append(target.query.sequence)

        new = np.array([tuple(labels[i, :2]) not in trained for i in queries])
        rows = [[stage, *np.mean(values, axis=0)] for stage, values in stages.items()]
        if new.any():
            rows.append(
                [
                    f"whole search, new folds ({new.sum()})",
                    *np.mean(stages["whole search"], axis=0, where=new[:, None]),
                ]
            )
        title = f"{split}: {len(queries)} of {len(usable)} queries against {len(labels)} domains"
        print_table(title, ["sensitivity, ranked by", *LEVELS], rows)
        cuts = "the keys' best 7%", "the second stage", "the whole aligner"
        shares = zip(cuts, np.mean(passed, axis=0), strict=True)
        print_table(
            "What passes", ["relatives that reach", *LEVELS], ([cut, *row] for cut, row in shares)
        )
        print_table(
            "Probabilities and E-values",
            [
                "hits given 0.9",
                "of the same fold",
                *(f"false hits a query, E <= {e}" for e in EVALUES),
            ],
            [[len(sure), np.mean(np.array(sure) != OTHER), *np.mean(false, axis=0)]],
        )
        print_table(
            "Alignment TM, own family left out",
            ["first hit", "best of five"],
            [np.mean(threaded, axis=0).tolist()],
        )
        report_decoys(search, sequences, rng)
