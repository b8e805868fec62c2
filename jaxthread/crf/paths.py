"""Single paths through one pair's lattice: tracing one back, and scoring a given one."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxthread.crf.lattice import MOVES, Cells, Lattice, M, Strips, X, Y
from jaxthread.crf.recursion import sweep
from jaxthread.crf.semirings import Best, Sum, Weight, masked

HEAD = 3


def transitions_from(lattice: Lattice, row: Array, column: Array) -> Float[Array, "... 3 3"]:
    table = lattice.transitions
    return jnp.broadcast_to(table, (*row.shape, 3, 3)) if table.ndim == 2 else table[row, column]


def trace(
    layout: Strips, lattice: Lattice, key: PRNGKeyArray | None = None
) -> Int[Array, " query"]:
    """The template residue matched to each query residue, or -1: on the best path, or one drawn.

    Each step back picks a predecessor by its forward weight. Gumbel noise turns that maximum into
    an exact draw.
    """
    semiring: type[Weight] = Best if key is None else Sum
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

    def summarise(cells: Cells, at: list[Weight]) -> tuple[list[Weight], Array | None, Weight]:
        return at, cells.can_end, masked(at[M], cells.can_end).total(-1)

    forward, can_end, endings = sweep(semiring, layout, lattice, lambda _, at, *__: at, summarise)
    last = jnp.divmod(pick(endings, noise[0]), layout.diagonals)
    slot = pick(masked(*select((forward[M], can_end), *last)), noise[1])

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

    first_state = jnp.where(endings.total().is_zero(), HEAD, M).astype(jnp.int32)
    start = (*layout.cell(*last, slot), first_state)
    _, (rows, columns) = lax.scan(back, start, noise[2], length=layout.rows + layout.columns)
    return jnp.full(layout.rows, -1, jnp.int32).at[rows].set(columns, mode="drop")


def largest_score(layout: Strips, lattice: Lattice) -> Float[Array, ""]:
    """The size of the best whole path's score, or of the best partial one's if that is larger."""

    def summarise(cells: Cells, at: Best) -> tuple[Array, Array]:
        return at.total().score, masked(at, cells.can_end).total().score

    partial, whole = sweep(Best, layout, lattice, lambda _, at, *__: at[M], summarise)
    return jnp.nan_to_num(jnp.maximum(partial.max(), -whole.max()), posinf=0)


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
