"""Timed calls of the Python functions. `eval.speed` runs each job in a fresh process."""

import json
import resource
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import jaxthread
from eval.processes import chain_of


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


def mixed(data: str, cache: str) -> dict[str, Any]:
    """One call of `align_many` on the test pairs."""
    from jax import monitoring

    from eval.benchmarks import Benchmarks

    compiling: list[tuple[float, float]] = []
    peaks: list[float] = []

    def note(event: str, start_time: float, end_time: float, **_: object) -> None:
        if event.startswith("/jax/core/compile/"):
            compiling.append((start_time, end_time))

    def watch_memory() -> None:
        while True:
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9)
            time.sleep(1)

    pairs = [
        (c.query.sequence, c.template) for c in Benchmarks(Path(data), Path(cache)).cases("test")
    ]
    monitoring.register_event_time_span_listener(note)
    threading.Thread(target=watch_memory, daemon=True).start()
    total = seconds(jaxthread.align_many, pairs)
    # Spans nest, and overlap between threads: count each moment once.
    starts, ends = np.array(sorted(compiling)).T
    reached = np.maximum.accumulate(ends)
    busy = (reached - np.maximum(starts, [0, *reached[:-1]])).sum()
    quarters = [part[-1] for part in np.array_split(peaks, 4)]
    return {"pairs": len(pairs), "seconds": total, "compiling": busy, "peaks": quarters}


if __name__ == "__main__":
    jobs: dict[str, Callable[..., object]] = {"features": features, "mixed": mixed}
    print(json.dumps(jobs[sys.argv[1]](*sys.argv[2:])))
