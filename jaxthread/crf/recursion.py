"""The recursion over anti-diagonals, in either direction and any semiring."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxthread.crf.execution import as_one_kernel
from jaxthread.crf.lattice import ALLOWED, MOVES, STATES, Cells, Lattice, M, Strips, X
from jaxthread.crf.semirings import W, masked

Tally = TypeVar("Tally")


class Diagonal(NamedTuple):
    """What a sweep knows of one anti-diagonal, each array flat over slots and lanes."""

    at: list[Any]
    """By state, the weight of the paths up to it and its emission, or backward, on from it."""
    onward: list[Any]
    """Backward: by state, the weight of the paths that leave the cell by a move into it."""
    transitions: dict[tuple[int, int], Any]
    can_end: Array | None
    alongside: Any


def no_paths(semiring: type[W], lattice: Lattice, *shape: int) -> W:
    return semiring.of(jnp.full_like(lattice.matches, -jnp.inf, shape=shape))


def sweep(
    semiring: type[W],
    layout: Strips,
    lattice: Lattice,
    visit: Callable[[Diagonal, Tally], tuple[Any, Tally]],
    tally: Tally,
    finish: Callable[[Array], Array] = lambda stored: stored,
    alongside: Any = None,
    backward: bool = False,
) -> tuple[Any, Tally]:
    """Weigh all paths from a start to each state, or with `backward` from each state to an end.

    `visit` gives, elementwise, the arrays to store for a diagonal and the next running tally, which
    starts from the scalars in `tally` on each strip. The results are `finish` of each strip's
    stored [diagonal, slot, lane], and its tally as [slot, lane], both stacked by strip.
    """
    lanes = lattice.matches.shape[-1]
    width = layout.slots * lanes
    one = semiring.of(jnp.zeros((), lattice.matches.dtype))
    constant = () if lattice.varying else ALLOWED
    fixed = {p: semiring.of(jnp.tile(lattice.transitions[p], layout.slots)) for p in constant}
    crossing = [state for state in STATES if MOVES[state][layout.by_template]]

    def shift(values: Array, incoming: Array, by: int) -> tuple[Array, Array]:
        """Move along the first axis, in the sweep's direction. Also returns what falls off."""
        first, last = jnp.split(values, [by if backward else len(values) - by])
        parts = ((last, 0), (incoming, len(last))) if backward else ((first, by), (incoming, 0))
        # Two updates vectorise on a CPU, where a concatenation fused with its inputs does not.
        moved = jnp.zeros_like(values)
        for part, offset in parts:
            moved = lax.dynamic_update_slice_in_dim(moved, part, offset, 0)
        return moved, first if backward else last

    def move(leaving: list[W], inflow: dict[int, W]) -> tuple[list[W], dict[int, W]]:
        moved, outflow = list(leaving), {}
        for state in crossing:
            shifted = jax.tree.map(lambda a, b: shift(a, b, lanes), leaving[state], inflow[state])
            moved[state], outflow[state] = jax.tree.transpose(
                jax.tree.structure(one), None, shifted
            )
        return moved, outflow

    def emit(weights: list[W], cells: Cells) -> list[W]:
        return [
            weight.times(semiring.of(cells.emissions[s])) if s in cells.emissions else weight
            for s, weight in enumerate(weights)
        ]

    def switch(weights: list[W], table: dict[tuple[int, int], W], *into_match: W) -> list[W]:
        terms = [list(into_match), [], []]
        for pair, weight in table.items():
            source, target = pair[::-1] if backward else pair
            terms[target].append(weights[source].times(weight))
        return [first.plus(*rest) for first, *rest in terms]

    def step(carry: tuple[list[W], W, Tally], inputs: tuple[Cells, Any, Any]) -> tuple[Any, Any]:
        # A match crosses two diagonals, so its weight waits in the carry for one step. The rest of
        # the carry is what most terms read, so that XLA computes it once and not in each of them.
        (previous, waiting, tally), (cells, inflow, extra) = carry, inputs
        table = fixed | {pair: semiring.of(score) for pair, score in cells.transitions.items()}
        if backward:
            at = switch(previous, table, masked(one, cells.can_end))
            moved, outflow = move(emit(at, cells), inflow)
            following = [waiting, *moved[X:]]
        else:
            moved, outflow = move(switch(previous, table), inflow)
            following = at = emit([waiting.plus(masked(one, cells.can_start)), *moved[X:]], cells)
        stored, tally = visit(Diagonal(at, previous, table, cells.can_end, extra), tally)
        return (following, moved[M], tally), (stored, outflow)

    def hand_on(outflow: Array, nothing: Array) -> Array:
        """The next strip comes to the same place along the lattice `slots` steps sooner."""
        gap = nothing[: layout.slots]
        return jnp.concatenate(
            [gap, outflow[: -len(gap)]] if backward else [outflow[len(gap) :], gap]
        )

    def strip(inflow: dict[int, W], inputs: tuple[Array, Any]) -> tuple[dict[int, W], Any]:
        cells = layout.skew(lattice, inputs[0], transitions_lag=0 if backward else 1)
        cells = cells._replace(can_start=None) if backward else cells
        cells, extra = jax.tree.map(lambda a: lax.collapse(a, 1), (cells, inputs[1]))
        nothing = no_paths(semiring, lattice, width)
        running = jax.tree.map(lambda a: jnp.zeros_like(lattice.matches, a.dtype, width) + a, tally)

        def scan() -> Any:
            carry = [nothing] * 3, nothing, running
            carry, outputs = lax.scan(step, carry, (cells, inflow, extra), reverse=backward)
            return *outputs, carry[-1]

        stored, outflow, counted = as_one_kernel(scan) if layout.one_kernel else scan()
        stored, counted = jax.tree.map(
            lambda a: a.reshape(*a.shape[:-1], layout.slots, lanes), (stored, counted)
        )
        return jax.tree.map(hand_on, outflow, empty), (jax.tree.map(finish, stored), counted)

    empty = dict.fromkeys(crossing, no_paths(semiring, lattice, layout.diagonals, lanes))
    return lax.scan(strip, empty, (jnp.arange(layout.count), alongside), reverse=backward)[1]


def sweep_forward(
    semiring: type[W], layout: Strips, lattice: Lattice, states: set[int]
) -> tuple[dict[int, W], W, W]:
    """These states' weights; then, for each lane, that of all whole paths and of all begun ones."""

    def visit(diagonal: Diagonal, tally: list[W]) -> tuple[dict[int, W], list[W]]:
        matched = diagonal.at[M]
        terms = masked(matched, diagonal.can_end), matched
        added = [total.plus(term) for total, term in zip(tally, terms, strict=False)]
        return {state: diagonal.at[state] for state in states}, added

    zeros = [no_paths(semiring, lattice)] * (1 if lattice.can_end is None else 2)
    stored, tallies = sweep(semiring, layout, lattice, visit, zeros)
    totals = [tally.total(0).total(0) for tally in tallies]
    return stored, totals[0], totals[-1]
