"""The log partition function and its gradient for one pair, by a forward and a backward sweep."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxthread.crf.lattice import ALLOWED, STATES, Cells, Lattice, M, Strips, X, Y
from jaxthread.crf.recursion import sweep
from jaxthread.crf.semirings import LARGEST_EXPONENT, Sum, masked

NEEDED_STATES = {"matches": (M,), "gaps": (X, Y), "transitions": tuple(STATES)}

Usage = dict[str, list[Array]]


def posterior(layout: Strips, lattice: Lattice, wanted: tuple[str, ...]) -> list[Array]:
    """log Z, then its gradient for each `wanted` field: how often, on average, a score is used."""
    states = {state for name in wanted for state in NEEDED_STATES[name]}
    table = lattice.transitions

    def summarise(cells: Cells, at: dict[int, Sum]) -> tuple[dict[int, Sum], Sum, Array]:
        ending = masked(at[M], cells.can_end).total()
        return {state: at[state] for state in states}, ending, at[M].exponent.max()

    forward, endings, largest = sweep(
        Sum, layout, lattice, lambda _, at, *__: {s: at[s] for s in states | {M}}, summarise
    )
    total = endings.total()
    overflow = jnp.where(largest.max() > LARGEST_EXPONENT, jnp.nan, 0)
    total = total._replace(mantissa=total.mantissa + overflow)
    if not wanted:
        return [total.log()]

    def usage(cells: Cells, after: list[Sum], onward: list[Sum], before: dict[int, Sum]) -> Usage:
        def visits(state: int) -> Array:
            return before[state].times(after[state]).share_of(total)

        def switches(source: int, target: int) -> Array:
            score = (table if table.ndim == 2 else cells.transitions)[source, target]
            return before[source].times(Sum.of(score)).times(onward[target]).share_of(total)

        return {
            name: [switches(*pair) for pair in ALLOWED]
            if name == "transitions"
            else [visits(state) for state in NEEDED_STATES[name]]
            for name in wanted
        }

    def by_cell(name: str) -> bool:
        return name != "transitions" or table.ndim > 2

    def finish(_: Cells, used: Usage) -> Usage:
        return {n: jax.tree.map(layout.unskew if by_cell(n) else jnp.sum, used[n]) for n in used}

    def assemble(name: str, strips: list[Array]) -> Array:
        parts = jax.tree.map(layout.join if by_cell(name) else jnp.sum, strips)
        if name == "transitions":
            parts.insert(3 * Y + X, jnp.zeros_like(parts[0]))
        return jnp.stack(parts, -1).reshape(getattr(lattice, name).shape)

    used = sweep(Sum, layout, lattice, usage, finish, forward, backward=True)
    return [total.log(), *(assemble(name, used[name]) for name in wanted)]
