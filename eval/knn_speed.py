"""ExMachina's neighbour search beside FAISS, on the same training cells and cores."""

import time
from typing import Any

import faiss
import jax
import numpy as np

from eval.benchmarks import Benchmarks
from eval.tables import print_table
from jaxthread.io.weights import Weights
from jaxthread.nets.knn import cells_of, neighbour_counts, standardised, windows

SAMPLE = 1500
"""FAISS takes the same time for each cell, so it is timed on so many."""
LISTS = 256
WANTED_SHARE = 0.95


def report(benchmarks: Benchmarks, weights: Weights) -> None:
    config, stored = weights.network("knn")
    (cells, directions), count = cells_of(stored, config), config.neighbours
    case = next(
        c
        for c in benchmarks.cases("test_profiles")
        if 140 < len(c.query) < 170 and 140 < len(c.template) < 170
    )
    query, template = (
        windows(standardised(p.profile.log_odds), config.window) @ directions
        for p in benchmarks.profiled(case)
        if p.profile
    )

    search, on_device = jax.jit(neighbour_counts, static_argnums=3), jax.device_put(cells)
    taken = np.asarray(search(on_device, query, template, count)[0])
    start = time.perf_counter()
    jax.block_until_ready(search(on_device, query, template, count))
    # Ours are exactly the nearest so many, so the overlap is the smaller count over the larger.
    rows: list[list[Any]] = [
        [
            "jaxthread",
            (np.minimum(taken, count) / np.maximum(taken, count)).mean(),
            taken.size / (time.perf_counter() - start),
        ]
    ]

    rng, wide = np.random.default_rng(0), np.hstack([cells.rows, cells.columns])
    asked = np.hstack([side[rng.integers(len(side), size=SAMPLE)] for side in (query, template)])

    def timed(index: faiss.Index) -> tuple[np.ndarray, float]:
        start = time.perf_counter()
        return index.search(asked, count)[1], SAMPLE / (time.perf_counter() - start)

    flat = faiss.IndexFlatL2(wide.shape[1])
    flat.add(wide)
    true, rate = timed(flat)
    rows.append(["FAISS, exact", 1.0, rate])
    lists = faiss.index_factory(wide.shape[1], f"IVF{LISTS},Flat")
    lists.train(wide[: 100 * LISTS])
    lists.add(wide)
    for probes in (16, 24, 32, 48, 64, 96, 128, LISTS):
        faiss.extract_index_ivf(lists).nprobe = probes
        found, rate = timed(lists)
        if (
            share := np.mean([np.isin(a, b).mean() for a, b in zip(true, found, strict=True)])
        ) >= WANTED_SHARE:
            break
    rows.append([f"FAISS, {probes} of {LISTS} inverted lists", share, rate])
    print_table(
        f"{count} neighbours among {len(wide):,}, for a pair of {len(query)} x {len(template)}",
        ["search", "share of the true neighbours", "cells a second"],
        ([name, share, round(rate)] for name, share, rate in rows),
    )
