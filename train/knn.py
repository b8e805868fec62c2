"""ExMachina's training cells, and a map from the language model to a profile."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jaxthread.io.weights import Network, Weights
from jaxthread.nets.knn import CHUNK, LEVELS_PER_BIT, KnnConfig
from jaxthread.values.proteins import Template
from train.dataset import Dataset, TooLittleDataError
from train.splits import superfamily
from train.tables import Pair

LEAST_TM = 0.5
LONGEST_FOR_MAP = 208
CELLS = 2**17
PROTEINS = 700
RIDGE = 0.02

log = logging.getLogger(__name__)


def band(
    matches: np.ndarray, lengths: tuple[int, int], reach: int
) -> tuple[np.ndarray, np.ndarray]:
    """The cells whose window holds a pair of the path, and which of them are on it."""
    labels = np.zeros(lengths, bool)
    labels[*matches.T] = True
    offsets = np.argwhere(np.ones((2 * reach + 1,) * 2)) - reach
    near = np.unique((matches[:, None] + offsets).reshape(-1, 2), axis=0)
    near = near[((near >= 0) & (near < lengths)).all(1)]
    return near, labels[*near.T]


def choose_pairs(data: Dataset, most: int, rng: np.random.Generator) -> list[Pair]:
    """Among at most `most` domains, whose profiles must all be shipped."""
    usable = [
        pair
        for pair in data.pairs["train"]
        if pair.tm >= LEAST_TM
        and len({superfamily(data.domains[name].sccs) for name in pair[:2]}) == 1
        and all(data.domains[name].protein.profile for name in pair[:2])
    ]
    chosen: set[str] = set()
    for i in rng.permutation(len(usable)):
        if len(chosen | {*usable[i][:2]}) <= most:
            chosen |= {*usable[i][:2]}
    return [pair for pair in usable if chosen >= {*pair[:2]}]


def language_map(data: Dataset, proteins: Sequence[Template]) -> dict[str, np.ndarray]:
    """Ridge regression, scaled up so that its outputs spread as widely as real log-odds."""
    data.store.fill(protein.sequence for protein in proteins)
    x = np.concatenate(
        [data.store[p.sequence].hidden.reshape(len(p), -1) for p in proteins], dtype=np.float32
    )
    y = np.concatenate([p.profile.log_odds for p in proteins if p.profile], dtype=np.float32)
    mean, spread = x.mean(0), x.std(0) + 1e-3
    x -= mean
    x /= spread
    slopes = np.linalg.solve(
        x.T @ x + RIDGE * len(x) * np.eye(x.shape[1]), x.T @ (y - y.mean(0))
    ).astype(np.float32)
    slopes *= y.std(0) / (x @ slopes).std(0) / spread[:, None]
    return {"from_language": slopes, "offset": y.mean(0) - mean @ slopes}


def with_cells(
    data: Dataset, weights: Weights, count: int = CELLS, most_proteins: int = PROTEINS
) -> Weights:
    data.read_with(weights)
    config, rng = KnnConfig(), np.random.default_rng(0)
    pairs, reach = choose_pairs(data, most_proteins, rng), config.window // 2
    if not pairs:
        raise TooLittleDataError("no two training domains of one superfamily both have profiles")
    proteins = [
        data.domains[name].protein for name in Counter(n for pair in pairs for n in pair[:2])
    ]
    starts = dict(
        zip(
            (p.name for p in proteins),
            np.cumsum([0, *(len(p) + reach for p in proteins)]),
            strict=False,
        )
    )
    table = np.vstack(
        [np.pad(p.profile.log_odds, [(0, reach), (0, 0)]) for p in proteins if p.profile]
    )

    found = []
    for pair in [*pairs, *map(Pair.swapped, pairs)]:
        cells, labels = band(pair.matches(), pair.lengths(), reach)
        found.append(
            np.column_stack([cells + np.array([starts[name] for name in pair[:2]]), labels])
        )
    every = np.vstack(found)
    count = min(count, len(every)) // CHUNK * CHUNK
    if count < 2 * config.neighbours:
        raise TooLittleDataError(f"only {len(every)} training cells have profiles: too few")
    log.info("keeping %d of %d cells, from %d pairs", count, len(every), len(pairs))
    rows, columns, labels = every[rng.permutation(len(every))[:count]].T
    stored = {
        "log_odds": np.round(table * LEVELS_PER_BIT).astype(np.int8),
        "rows": rows.astype(np.int32),
        "columns": columns.astype(np.int32),
        "labels": labels.astype(np.int8),
        **language_map(data, [p for p in proteins if len(p) <= LONGEST_FOR_MAP] or proteins),
    }
    kept = {method: fit for method, fit in weights.calibration.items() if method != "knn"}
    return replace(weights, calibration=kept).with_network("knn", Network(config, stored))
