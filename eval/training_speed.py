"""A training step's throughput, and where its time goes."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Jaxpr, JaxprEqn, jaxprs_in_params
from jax.interpreters.partial_eval import dce_jaxpr

from eval.calls import seconds
from eval.tables import print_table
from jaxthread.crf.derivatives import partition_p
from jaxthread.io.weights import Weights
from train.dataset import Dataset
from train.feed import feed
from train.loop import Schedule, replicated
from train.stages import before, task_of
from train.step import Step, mesh_for
from train.task import FROZEN, Choices, Preset

SIDE = 2048


def best_time(function: Any, *arguments: Any) -> float:
    return min(seconds(lambda: jax.block_until_ready(function(*arguments))) for _ in range(4))


def peak_flops(precision: str) -> float:
    """Of one large matrix product, which on a CPU uses every core."""
    square = jnp.ones((SIDE, SIDE), precision)
    devices = 1 if jax.default_backend() == "cpu" else jax.device_count()
    return devices * 2 * SIDE**3 / best_time(jax.jit(jnp.matmul), square, square)


def equations(jaxpr: Jaxpr, times: int = 1) -> Iterator[tuple[JaxprEqn, int]]:
    """Each, with the number of times that it runs."""
    for equation in jaxpr.eqns:
        yield equation, times
        for inner in jaxprs_in_params(equation.params):
            yield from equations(inner, times * equation.params.get("length", 1))


def flops(equation: JaxprEqn) -> int:
    """In matrix products and convolutions alone."""
    shapes: list[Any] = [v.aval for v in (*equation.invars, *equation.outvars)]
    numbers: Any = equation.params.get("dimension_numbers")
    if equation.primitive.name == "dot_general":
        return int(2 * shapes[2].size * math.prod(shapes[0].shape[axis] for axis in numbers[0][0]))
    if equation.primitive.name == "conv_general_dilated":
        return int(2 * shapes[2].size * shapes[1].size // shapes[1].shape[numbers.rhs_spec[0]])
    return 0


def crf_seconds(equation: JaxprEqn) -> float:
    """That call of the CRF, compiled and timed by itself."""
    shapes: list[Any] = [v.aval for v in equation.invars]
    operands = [jnp.zeros(a.shape, a.dtype) for a in shapes]
    return best_time(jax.jit(partial(partition_p.bind, **equation.params)), *operands)


def measured(
    data: Dataset, weights: Weights, stage: str, choices: Choices, schedule: Schedule
) -> list[object]:
    task, mesh = task_of(stage, data, before(stage, weights), choices), mesh_for(jax.device_count())
    size = max(task.source.by_size)
    source = replace(
        task.source,
        by_size={size: task.source.by_size[size]},
        cells=schedule.cells or task.source.cells,
    )
    precision, key = schedule.precision or "float32", jax.random.key(0)
    advance = Step(task, mesh, schedule.weight_decay, precision)
    variables = task.initialise(key)
    frozen = replicated({FROZEN: variables.pop(FROZEN, {})}, mesh)
    state = replicated(advance.start(variables, key), mesh)
    steps = iter(feed(source, mesh.size, 0, range(2 * schedule.steps), mesh))
    rounds = next(steps)
    jax.block_until_ready(advance(state, frozen, rounds, 1e-4))

    start, waiting = time.perf_counter(), 0.0
    for _ in range(schedule.steps):
        asked = time.perf_counter()
        rounds = next(steps)
        waiting += time.perf_counter() - asked
        state, _ = jax.block_until_ready(advance(state, frozen, rounds, 1e-4))
    total = time.perf_counter() - start

    loading = seconds(list, feed(source, mesh.size, 1, range(schedule.steps), mesh))
    traced = advance.gradient.trace(state, frozen, rounds[0])
    memory: Any = traced.lower().compile().memory_analysis()
    work = list(equations(dce_jaxpr(traced.jaxpr.jaxpr, True)[0]))
    each = sum(flops(e) * times for e, times in work) / source.count(size)
    in_crf = sum(crf_seconds(e) * times for e, times in work if e.primitive is partition_p)
    rate = schedule.steps * mesh.size * source.count(size) / total
    shares = rate * each / peak_flops(precision), in_crf * schedule.steps / total, waiting / total
    return [
        stage,
        choices.preset,
        size,
        f"{rate:.2f}",
        f"{each / 1e9:.1f}",
        *(f"{s:.0%}" for s in shares),
        round(rate * total / loading),
        f"{memory.temp_size_in_bytes / source.count(size) / size**2 / 1e3:.1f}",
    ]


def report(
    data: Dataset,
    weights: Weights,
    runs: Sequence[tuple[str, Preset]],
    length: int,
    schedule: Schedule,
) -> None:
    header = ["stage", "preset", "residues", "pairs a second", "GFLOP a pair", "of the peak"]
    peak = peak_flops(schedule.precision or "float32") / 1e9
    print_table(
        f"Training on {jax.device_count()} devices; matrix products peak at {peak:.0f} GFLOP/s",
        [*header, "in the CRF", "waiting for data", "pairs loaded a second", "KB a cell"],
        (
            measured(data, weights, stage, Choices(preset, length), schedule)
            for stage, preset in runs
        ),
    )
