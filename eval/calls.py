"""Timed calls of the Python functions. `eval.speed` runs each job in a fresh process."""

import json
import resource
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import jaxthread
from eval.processes import chain_of

MIXED_PROTEINS = 100
MIXED_LENGTHS = (50, 400)
MIXED_ROUNDS = 4


def seconds(job: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    job(*arguments)
    return time.perf_counter() - start


def features(length: str, library: str) -> dict[str, list[float]]:
    """Each function's first call, and a later one on a query that it has not seen."""
    size, times = int(length), dict[str, list[float]]()
    template = chain_of(size)
    for turn in range(2):
        query = chain_of(size, size // 4 + turn).sequence
        new = replace(template, sequence=template.sequence[:: (-1) ** turn])
        aligning = seconds(jaxthread.align, query, new)
        found = {
            "align": aligning,
            "model": aligning + seconds(jaxthread.build_model, jaxthread.align(query, new)),
            "search": seconds(jaxthread.search, query[::-1], Path(library)),
        }
        times = {name: [*times.get(name, ()), value] for name, value in found.items()}
    return times


def mixed(count: str) -> dict[str, Any]:
    """`align_many` on pairs of many lengths, in a few equal calls."""
    from jax import monitoring

    compiling: list[tuple[float, float]] = []

    def note(event: str, start_time: float, end_time: float, **_: object) -> None:
        if event.startswith("/jax/core/compile/"):
            compiling.append((start_time, end_time))

    monitoring.register_event_time_span_listener(note)
    rng = np.random.default_rng(0)
    lengths = np.geomspace(*MIXED_LENGTHS, 2 * MIXED_PROTEINS).astype(int)
    proteins = [chain_of(n, int(rng.integers(500))) for n in rng.permutation(lengths)]
    chosen = rng.integers(MIXED_PROTEINS, size=(MIXED_ROUNDS, int(count) // MIXED_ROUNDS, 2))
    total, peaks = 0.0, []
    for some in chosen:
        pairs = [(proteins[q].sequence, proteins[MIXED_PROTEINS + t]) for q, t in some]
        total += seconds(jaxthread.align_many, pairs)
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9)
    # Spans nest, and overlap between threads: count each moment once.
    starts, ends = np.array(sorted(compiling)).T
    reached = np.maximum.accumulate(ends)
    busy = (reached - np.maximum(starts, [0, *reached[:-1]])).sum()
    return {"seconds": total, "compiling": busy, "peaks": peaks}


if __name__ == "__main__":
    jobs: dict[str, Callable[..., object]] = {"features": features, "mixed": mixed}
    print(json.dumps(jobs[sys.argv[1]](*sys.argv[2:])))
