"""Search over one split, all against all: sensitivity, calibration and threading."""

import logging
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from eval.benchmarks import Benchmarks, Target
from eval.tables import print_table
from jaxthread.aligners.networks import NetworkAligner
from jaxthread.library.cascade import Ranking, Search, highest, searching
from jaxthread.library.store import open_library
from jaxthread.values.calibration import sigmoid
from jaxthread.values.proteins import Protein
from train.embeddings import EmbeddingStore
from train.sensitivity import FAMILY, FOLD, LEVELS, OTHER, SELF, SUPERFAMILY, relations, sensitivity
from train.splits import fold

EVALUES = (0.01, 0.1, 1, 10)
SURE = 0.9
DECOYS = 15
SIMPLE = ("A", "Q", "GS", "PPG", "EK", "EAAAK", "L", "NQ")
THREADED = 200
"""Only so many queries' hits are superposed, and aligned if they are past the shortlist."""
STAGES = ("keys", "screen", "whole search")
AT_ONCE = 32

log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    """Of one query."""

    sensitivity: list[list[float]]
    """By `STAGES` and `LEVELS`."""
    passed: list[list[float]]
    sure: list[bool]
    """For each hit given `SURE`, whether it shares the fold."""
    false: list[int]
    """How many false hits are within each of `EVALUES`."""
    threading: list[float] | None


def rankings(search: Search, queries: Sequence[Protein]) -> Iterator[Ranking]:
    """The language model reads several queries at a time, which is quicker."""
    for number, query in enumerate(queries):
        if number % AT_ONCE == 0:
            log.info("searching: %d of %d queries done", number, len(queries))
            if isinstance(store := search.aligner.language, EmbeddingStore):
                store.fill(later.sequence for later in queries[number : number + AT_ONCE])
        yield search.rank(query, top=1)


def sure_hits(ranking: Ranking) -> list[int]:
    return [i for i, score in ranking.standing().items() if sigmoid(score) >= SURE]


def threading(search: Search, ranking: Ranking, target: Target, allowed: np.ndarray) -> list[float]:
    five = [i for i in ranking.standing() if allowed[i]][:5]
    scores = [target.alignment_tm(hit.alignment) for hit in search.report(ranking, five)]
    return [scores[0], max(scores)]


def outcome(
    search: Search, ranking: Ranking, related: np.ndarray, target: Target | None
) -> Outcome:
    assert search.screening
    cosines = search.screening.cosines(ranking.query, range(len(ranking.query.protein)))
    keys, standing = highest(cosines, len(cosines)).tolist(), ranking.standing()
    orders = keys, sorted(ranking.screened, key=lambda i: -ranking.screened[i]), list(standing)
    kept = keys[: len(keys) // 14], list(ranking.screened), list(ranking.full)
    evalues = np.array(
        [
            search.evalue(score, search.aligner if i in ranking.full else search.screening.screen)
            for i, score in standing.items()
            if related[i] == OTHER
        ]
    )
    return Outcome(
        [sensitivity(order, related) for order in orders],
        [sensitivity([i for i in some if related[i] != OTHER], related) for some in kept],
        [related[i] != OTHER for i in sure_hits(ranking) if related[i] != SELF],
        [(evalues <= cut).sum() for cut in EVALUES],
        threading(search, ranking, target, ~np.isin(related, [FAMILY, SELF])) if target else None,
    )


def outcomes(
    search: Search, labels: np.ndarray, queries: Sequence[int], threaded: int
) -> Iterator[Outcome]:
    targets = [Target.of(search.library.template(search.entries[i])) for i in queries]
    for number, ranking in enumerate(rankings(search, [target.query for target in targets])):
        target = targets[number] if number < threaded else None
        yield outcome(search, ranking, relations(labels, queries[number]), target)


def mean(values: Sequence[Sequence[Sequence[float]]]) -> np.ndarray:
    """Over the queries that have relatives at each level."""
    counts = np.isfinite(values).sum(0)
    return np.nansum(values, 0) / np.where(counts, counts, np.nan)


def report_outcomes(title: str, found: Sequence[Outcome]) -> None:
    means = zip(STAGES, mean([one.sensitivity for one in found]), strict=True)
    print_table(title, ["sensitivity, ranked by", *LEVELS], ([name, *row] for name, row in means))
    cuts = "the keys' best 7%", "the second stage", "the whole aligner"
    shares = zip(cuts, mean([one.passed for one in found]), strict=True)
    print_table(
        "What passes", ["relatives that reach", *LEVELS], ([cut, *row] for cut, row in shares)
    )
    sure = [right for one in found for right in one.sure]
    print_table(
        "Probabilities and E-values",
        ["hits given 0.9", "of the same fold", *(f"false hits a query, E <= {e}" for e in EVALUES)],
        [[len(sure), sum(sure) / max(1, len(sure)), *np.mean([one.false for one in found], 0)]],
    )
    if threaded := [one.threading for one in found if one.threading]:
        print_table(
            f"Alignment TM of {len(threaded)} queries, own family left out",
            ["first hit", "best of five"],
            [np.mean(threaded, axis=0).tolist()],
        )


def report_decoys(
    search: Search, sequences: Sequence[str], count: int, rng: np.random.Generator
) -> None:
    kinds = {
        "shuffled": ["".join(rng.permutation(list(s))) for s in sequences[:count]],
        "low complexity": [unit * (140 // len(unit)) for unit in SIMPLE[:count]],
    }
    if count >= DECOYS:
        kinds["shuffled, 1,000 residues"] = ["".join(rng.choice(list("".join(sequences)), 1000))]
    rows = []
    for kind, decoys in kinds.items():
        ranked = rankings(search, [Protein(name=kind, sequence=decoy) for decoy in decoys])
        firsts = [float(sigmoid(max(ranking.standing().values()))) for ranking in ranked]
        rows.append([kind, len(decoys), float(np.median(firsts)), max(firsts)])
    print_table(
        "Queries with no fold", ["kind", "queries", "median first probability", "highest"], rows
    )


class Extent(NamedTuple):
    """How much of the benchmark to run."""

    limit: int | None
    minutes: float | None
    """The main queries come in a random order, and stop after so long."""
    new_folds: int
    decoys: int


def report(
    benchmarks: Benchmarks, aligner: NetworkAligner, split: str, shortlist: int, extent: Extent
) -> None:
    domains, rng = benchmarks.domains(), np.random.default_rng(0)
    trained = benchmarks.trained_folds()
    with (
        open_library(benchmarks.library(split)) as library,
        searching(aligner, library, shortlist) as search,
    ):
        rows = [domains[entry.name] for entry in search.entries]
        labels = np.array([row["sccs"].split(".") for row in rows])
        levels = [{*relations(labels, i).tolist()} for i in range(len(labels))]
        usable = [i for i, own in enumerate(levels) if {FAMILY, SUPERFAMILY, FOLD} <= own]
        queries = rng.permutation(usable)[: extent.limit].tolist()
        end, found = time.monotonic() + 60 * (extent.minutes or np.inf), {}
        for query, one in zip(queries, outcomes(search, labels, queries, THREADED), strict=True):
            found[query] = one
            if time.monotonic() > end:
                break
        against = f"against {len(labels)} domains"
        report_outcomes(
            f"{split}: {len(found)} of {len(usable)} queries {against}", [*found.values()]
        )

        # Few folds that training lacks have two superfamilies, so two levels are enough here.
        new = [
            i
            for i, row in enumerate(rows)
            if fold(row["sccs"]) not in trained and {FAMILY, SUPERFAMILY} <= levels[i]
        ]
        if chosen := np.random.default_rng(1).permutation(new)[: extent.new_folds].tolist():
            rest = [i for i in chosen if i not in found]
            found |= zip(rest, outcomes(search, labels, rest, 0), strict=True)
            title = f"{split}, new folds: {len(chosen)} of {len(new)} queries {against}"
            report_outcomes(title, [found[i]._replace(threading=None) for i in chosen])
        if extent.decoys:
            report_decoys(search, [rows[i]["sequence"] for i in queries], extent.decoys, rng)
