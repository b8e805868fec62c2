"""The recursion over anti-diagonals, for one pair, in either direction and any semiring."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxthread.crf.execution import as_one_kernel
from jaxthread.crf.lattice import ALLOWED, MOVES, STATES, Cells, Lattice, M, Strips, X
from jaxthread.crf.semirings import W, masked

Kept = TypeVar("Kept")
Result = TypeVar("Result")


def sweep(
    semiring: type[W],
    layout: Strips,
    lattice: Lattice,
    keep: Callable[[Cells, list[W], list[W], Any], Kept],
    finish: Callable[[Cells, Kept], Result],
    alongside: Any = None,
    backward: bool = False,
) -> Result:
    """Weigh all paths from a start to each state, or with `backward` from each state to an end.

    On each diagonal, `keep(cells, at, previous, alongside[strip, diagonal])` says what to store; it
    must be elementwise. `at[state]` includes the state's own emission only going forward. Going
    backward, `previous[state]` weighs the paths that leave the cell by a move into that state.
    `finish(cells, kept)` then sees a whole strip, and its results are stacked.
    """
    one, zero = (semiring.of(jnp.full((), s, lattice.matches.dtype)) for s in (0, -jnp.inf))
    table = lattice.transitions
    fixed = {pair: semiring.of(table[pair]) for pair in ALLOWED if table.ndim == 2}
    crossing = [state for state in STATES if MOVES[state][layout.by_template]]
    direction, edge = (-1, 0) if backward else (1, -1)

    def nothing(size: int) -> W:
        return semiring.of(jnp.full_like(lattice.matches, -jnp.inf, shape=(size,)))

    def shift(weight: W, fill: W, by: int) -> W:
        shifted: W = jax.tree.map(lambda a, b: lax.pad(a, b, [(by, -by, 0)]), weight, fill)
        return shifted

    def emit(weights: list[W], cells: Cells) -> list[W]:
        return [
            weight.times(semiring.of(cells.emissions[s])) if s in cells.emissions else weight
            for s, weight in enumerate(weights)
        ]

    def switch(weights: list[W], cells: Cells, *into_match: W) -> list[W]:
        terms = [list(into_match), [], []]
        for pair in ALLOWED:
            source, target = pair[::direction]
            weight = fixed[pair] if fixed else semiring.of(cells.transitions[pair])
            terms[target].append(weights[source].times(weight))
        return [first.plus(*rest) for first, *rest in terms]

    def move(leaving: list[W], inflow: dict[int, W]) -> tuple[list[W], dict[int, W]]:
        moved = [
            shift(w, inflow[s], direction) if s in inflow else w for s, w in enumerate(leaving)
        ]
        return moved, jax.tree.map(lambda a: a[edge], {s: leaving[s] for s in crossing})

    def step(carry: tuple[list[W], W], inputs: tuple[Cells, dict[int, W], Any]) -> tuple[Any, Any]:
        # A match crosses two diagonals, so its weight waits in the carry for one step. The rest of
        # the carry is what most terms read, so that XLA computes it once and not in each of them.
        (previous, waiting), (cells, inflow, extra) = carry, inputs
        if backward:
            at = switch(previous, cells, masked(one, cells.can_end))
            moved, outflow = move(emit(at, cells), inflow)
            following = [waiting, *moved[X:]]
        else:
            moved, outflow = move(switch(previous, cells), inflow)
            following = at = emit([waiting.plus(masked(one, cells.can_start)), *moved[X:]], cells)
        return (following, moved[M]), (keep(cells, at, previous, extra), outflow)

    def strip(inflow: dict[int, W], inputs: tuple[Array, Any]) -> tuple[dict[int, W], Result]:
        index, extra = inputs
        cells = layout.skew(lattice, index, transitions_lag=0 if backward else 1)
        read = cells._replace(can_start=None) if backward else cells._replace(can_end=None)
        start = nothing(layout.slots)

        def scan() -> Any:
            return lax.scan(step, ([start] * 3, start), (read, inflow, extra), reverse=backward)[1]

        kept, outflow = as_one_kernel(scan) if layout.one_kernel else scan()
        handed_on = {s: shift(outflow[s], zero, -direction * layout.slots) for s in crossing}
        return handed_on, finish(cells, kept)

    empty = dict.fromkeys(crossing, nothing(layout.diagonals))
    return lax.scan(strip, empty, (jnp.arange(layout.count), alongside), reverse=backward)[1]
