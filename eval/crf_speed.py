"""The CRF's speed and memory beside a baseline, and Viterbi beside two compiled aligners."""

import runpy
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import parasail
from jaxtyping import Array

from eval.peers import BLOSUM62, EXTEND, OPEN, biopython_aligner
from eval.tables import print_table
from jaxthread import crf

SHAPES = (
    *((64, 50, 50), (32, 150, 150), (8, 400, 400), (4, 1000, 1000), (16, 90, 520), (8, 700, 230)),
    *((1, 50, 50), (1, 150, 150), (1, 400, 400), (1, 1000, 1000), (1, 90, 520)),
)
SECONDS = 1.0
Marginals = Callable[[Array], Array]


def best_times(functions: Sequence[Callable[[], Any]]) -> np.ndarray:
    """Each function's least time. They take turns, so that a busy spell slows them all."""
    rounds: list[list[float]] = []
    while len(rounds) < 3 or np.sum(rounds) < SECONDS:
        rounds.append([])
        for function in functions:
            start = time.perf_counter()
            jax.block_until_ready(function())
            rounds[-1].append(time.perf_counter() - start)
    return np.min(rounds, axis=0)


def loss_gradient(marginals: Marginals) -> Marginals:
    return jax.grad(lambda scores: (marginals(scores) ** 2).sum())


def compare(ours: Marginals, theirs: Marginals) -> Iterator[list[object]]:
    for shape in SHAPES:
        scores = jax.random.normal(jax.random.key(0), shape) - 1
        start = time.perf_counter()
        programs = [jax.jit(ours).lower(scores).compile()]
        compiling = time.perf_counter() - start
        programs.append(jax.jit(theirs).lower(scores).compile())
        np.testing.assert_allclose(programs[0](scores), programs[1](scores), atol=2e-3)
        rates = scores.size / best_times([partial(program, scores) for program in programs]) / 1e6
        usage: list[Any] = [program.memory_analysis() for program in programs]
        memory = [
            u.temp_size_in_bytes + u.output_size_in_bytes + u.argument_size_in_bytes for u in usage
        ]
        figures = (*rates, rates[0] / rates[1], compiling)
        yield [" x ".join(map(str, shape)), *(f"{x:.1f}" for x in figures), memory[0] / memory[1]]


def viterbi_row(length: int, pairs: int = 16) -> list[object]:
    """Local alignment with traceback, from random sequences and BLOSUM62."""
    indices = np.random.default_rng(0).integers(20, size=(2, pairs, length))
    sequences = [["".join(BLOSUM62.alphabet[i] for i in row) for row in side] for side in indices]
    table, aligner = jax.numpy.asarray(np.array(BLOSUM62)), biopython_aligner("local")

    @jax.jit
    def ours(query: Array, template: Array) -> crf.Decoded:
        scores = table[query[:, :, None], template[:, None]]
        return crf.viterbi(scores, transitions=crf.affine_gaps(OPEN, EXTEND))

    def striped(query: str, template: str) -> Any:
        return parasail.sw_trace_striped_16(
            query, template, -OPEN, -EXTEND, parasail.blosum62
        ).cigar

    times = best_times(
        [
            lambda: ours(*indices),
            lambda: [aligner.align(*pair)[0] for pair in zip(*sequences, strict=True)],
            lambda: [striped(*pair) for pair in zip(*sequences, strict=True)],
        ]
    )
    return [
        f"{pairs} x {length} x {length}",
        *(f"{r:.0f}" for r in pairs * length**2 / times / 1e6),
    ]


def report(baseline: Path) -> None:
    theirs = runpy.run_path(str(baseline))["marginals"]
    header = [
        "pairs x rows x columns",
        "ours",
        "baseline",
        "ratio",
        "our compile, s",
        "memory ratio",
    ]
    print_table("Marginals, million cells a second", header, compare(crf.marginals, theirs))
    gradients = compare(loss_gradient(crf.marginals), loss_gradient(theirs))
    print_table("Gradient of a loss on the marginals, million cells a second", header, gradients)
    rows = map(viterbi_row, (50, 150, 400, 1000))
    print_table(
        "Viterbi, million cells a second", [header[0], "ours", "Biopython", "parasail"], rows
    )
