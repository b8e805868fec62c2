"""Single paths through one pair's lattice: tracing one back, and scoring a given one."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxthread.crf.lattice import MOVES, Lattice, M, Strips, X, Y
from jaxthread.crf.recursion import Diagonal, sweep, sweep_forward
from jaxthread.crf.semirings import Best, Sum, Weight, masked

HEAD = 3


def transitions_from(lattice: Lattice, row: Array, column: Array) -> Float[Array, "... 3 3"]:
    table = lattice.transitions
    return table[row, column] if lattice.varying else jnp.broadcast_to(table, (*row.shape, 3, 3))


def trace(
    layout: Strips, lattice: Lattice, keys: PRNGKeyArray | None = None
) -> Int[Array, "query lane"]:
    """The template residue matched to each query residue, or -1: on the best path, or one drawn."""
    semiring: type[Weight] = Best if keys is None else Sum

    def visit(diagonal: Diagonal, _: None) -> tuple[list[Weight], None]:
        ending = [] if diagonal.can_end is None else [masked(diagonal.at[M], diagonal.can_end)]
        return diagonal.at + ending, None

    stored, _ = sweep(semiring, layout, lattice, visit, None)
    forward, ending = stored[:3], stored[M if lattice.can_end is None else -1]
    by_lane = jax.vmap(partial(trace_back, layout), -1, -1)
    return by_lane(lattice, forward, ending, ending.total(2), keys)


def trace_back(
    layout: Strips,
    lattice: Lattice,
    forward: list[Weight],
    ending: Weight,
    by_diagonal: Weight,
    key: PRNGKeyArray | None,
) -> Int[Array, " query"]:
    """Each step picks a predecessor by its forward weight; with Gumbel noise, an exact draw."""
    semiring = type(ending)
    dtype = lattice.matches.dtype
    shapes = [
        (layout.count * layout.diagonals,),
        (layout.slots,),
        (layout.rows + layout.columns, 4),
    ]
    noise: list[Any] = [None] * 3
    if key is not None:
        keys = jax.random.split(key, 3)
        noise = [jax.random.gumbel(k, shape, dtype) for k, shape in zip(keys, shapes, strict=True)]

    def pick(weights: Weight, noise: Array | None) -> Array:
        scores = weights.relative_scores().ravel()
        return jnp.argmax(scores if noise is None else scores + noise).astype(jnp.int32)

    def select(weights: Any, *index: Array) -> Any:
        return jax.tree.map(lambda a: a[index], weights)

    last = jnp.divmod(pick(by_diagonal, noise[0]), layout.diagonals)
    slot = pick(select(ending, *last), noise[1])

    def back(place: tuple[Array, Array, Array], noise: Array | None) -> tuple[Any, Any]:
        row, column, state = place
        up, left = jnp.array([*MOVES, (0, 0)], jnp.int32)[state]
        before = row - up, column - left
        inside = (before[0] >= 0) & (before[1] >= 0)
        allowed = inside & jnp.array([True, True, state != X])
        steps = jnp.where(allowed, transitions_from(lattice, *before)[:, state], -jnp.inf)
        starts = state == M
        if lattice.can_start is not None:
            starts &= lattice.can_start[row, column]
        sources = [*select(forward, *layout.index(*before)), semiring.of(jnp.zeros((), dtype))]
        stacked = jax.tree.map(lambda *parts: jnp.stack(parts), *sources)
        weights = stacked.times(semiring.of(jnp.append(steps, jnp.where(starts, 0, -jnp.inf))))
        choice = jnp.where(state == HEAD, HEAD, pick(weights, noise))
        return (*before, choice), (jnp.where(state == M, row, layout.rows), column)

    first_state = jnp.where(by_diagonal.is_zero().all(), HEAD, M).astype(jnp.int32)
    start = (*layout.cell(*last, slot), first_state)
    _, (rows, columns) = lax.scan(back, start, noise[2], length=layout.rows + layout.columns)
    return jnp.full(layout.rows, -1, jnp.int32).at[rows].set(columns, mode="drop")


def largest_score(layout: Strips, lattice: Lattice) -> Float[Array, " lane"]:
    """The size of the best whole path's score, or of the best partial one's if that is larger."""
    _, whole, begun = sweep_forward(Best, layout, lattice, set())
    return jnp.nan_to_num(jnp.maximum(begun.score, -whole.score), posinf=0)


def path_score(lattice: Lattice, matched: Bool[Array, "query template"]) -> Float[Array, ""]:
    """The score of the one path with these matches; minus infinity if there is none."""
    row, column = (jnp.arange(size) for size in matched.shape)
    row_matched, column_matched = matched.any(1), matched.any(0)
    partner = jnp.where(row_matched, matched.argmax(1), -1)
    first, last = row_matched.argmax(), row[-1] - row_matched[::-1].argmax()

    # From the first match to the last, each row holds one M or X, in the latest match's column.
    held = lax.cummax(partner)
    next_partner = jnp.roll(partner, -1)
    next_state = jnp.where(next_partner < 0, X, jnp.where(next_partner == held + 1, M, Y))
    by_row = transitions_from(lattice, row, held)[row, jnp.where(row_matched, M, X), next_state]

    # Each unmatched column between them holds one Y, in the row above the next match.
    above = lax.cummin(jnp.where(column_matched, matched.argmax(0), len(row)), reverse=True) - 1
    skipped = ~column_matched & (column > partner[first]) & (column < partner[last])
    after_skip = jnp.where(jnp.roll(column_matched, -1), M, Y)
    by_column = transitions_from(lattice, above, column)[column, Y, after_skip]

    within = (row >= first) & (row < last)
    terms = [(row_matched, lattice.matches[row, held]), (within, by_row), (skipped, by_column)]
    if lattice.gaps is not None:
        terms.append((within & ~row_matched, lattice.gaps[row, held, 0]))
        terms.append((skipped, lattice.gaps[above, column, 1]))

    rising = ~within | (next_partner < 0) | (next_partner > held)
    valid = row_matched.any() & rising.all() & (matched.sum() == row_matched.sum())
    for allowed, end in ((lattice.can_start, first), (lattice.can_end, last)):
        if allowed is not None:
            valid &= allowed[end, partner[end]]
    return jnp.where(valid, sum(jnp.where(*term, 0).sum() for term in terms), -jnp.inf)
