"""Reference alignments from TM-align, and the choice of pairs to align and to keep."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import combinations
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import tmtools

from jaxthread.values.proteins import Template
from train.splits import fold, superfamily
from train.tables import Pair, cigar_of, columns_of, read_pairs, write_table

LARGEST_GROUP = 200
SMALLEST_GROUP = 20
TM_EDGES = (0.45, 0.65, 0.75, 0.85, 0.95)
TM_SHARES = np.array([1, 2, 2, 1])
CHUNK = 2000

log = logging.getLogger(__name__)


def candidates(labels: Mapping[str, str], rng: np.random.Generator) -> list[tuple[str, str]]:
    """Pairs worth aligning, in a random order in which large groups do not crowd out small ones.

    The paper's groups are superfamilies of at most 200, with those under 20 merged by fold. Whole
    folds are groups here too, since pairs from two superfamilies are the hard ones.
    """
    members = defaultdict(list)
    for name, sccs in labels.items():
        members[superfamily(sccs)].append(name)
    groups: dict[str, list[str]] = defaultdict(list)
    for label, names in members.items():
        groups[label if len(names) >= SMALLEST_GROUP else f"{fold(label)} merged"] += names
        groups[fold(label)] += names
    turn: dict[tuple[str, str], float] = {}
    for names in groups.values():
        chosen = sorted(rng.permutation(names)[:LARGEST_GROUP].tolist())
        for pair in combinations(chosen, 2):
            turn[pair] = min(turn.get(pair, np.inf), rng.exponential(len(chosen) ** 1.25))
    return sorted(turn, key=turn.__getitem__)


def remote(labels: Mapping[str, str], pairs: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Those that join two superfamilies."""
    return [pair for pair in pairs if len({superfamily(labels[name]) for name in pair}) == 2]


def in_range(pairs: Iterable[Pair]) -> list[Pair]:
    return [pair for pair in pairs if TM_EDGES[0] < pair.tm <= TM_EDGES[-1]]


def tm_align(query: Template, template: Template) -> Pair:
    traces = (protein.alpha_carbons.astype(float) for protein in (query, template))
    found = tmtools.tm_align(*traces, query.sequence, template.sequence)
    scores = round(found.tm_norm_chain1, 4), round(found.tm_norm_chain2, 4)
    return Pair(query.name, template.name, *scores, cigar_of(columns_of(found.seqxA, found.seqyA)))


def align_all(
    wanted: Sequence[tuple[str, str]], structures: Mapping[str, Template], record: Path
) -> list[Pair]:
    """TM-align on every core. `record` keeps the results so far, so a second run resumes."""
    done = {pair[:2]: pair for pair in read_pairs(record)} if record.exists() else {}
    missing = [names for names in wanted if names not in done]
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for start in range(0, len(missing), CHUNK):
            log.info("TM-align: %d of %d pairs done", start, len(missing))
            sides = zip(*missing[start : start + CHUNK], strict=True)
            proteins = ([structures[name] for name in side] for side in sides)
            done |= {pair[:2]: pair for pair in pool.map(tm_align, *proteins, chunksize=20)}
            write_table(record, Pair._fields, done.values())
    return [done[names] for names in wanted]


def balanced(pairs: Sequence[Pair], limit: int, rng: np.random.Generator) -> list[Pair]:
    """Up to `limit` pairs in the paper's TM-score bins, as near its 1:2:2:1 as supply allows."""
    useful = in_range(pairs)
    bins = np.digitize([pair.tm for pair in useful], TM_EDGES, right=True) - 1
    turn = np.zeros(len(useful))
    for index, share in enumerate(TM_SHARES):
        turn[bins == index] = rng.permutation(int((bins == index).sum())) / share
    return [useful[i] for i in sorted(np.argsort(turn, kind="stable")[:limit])]
