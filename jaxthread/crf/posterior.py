"""The log partition function and its gradient, by a forward and a backward sweep."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxthread.crf.lattice import ALLOWED, STATES, Lattice, M, Strips, X, Y
from jaxthread.crf.recursion import Diagonal, sweep, sweep_forward
from jaxthread.crf.semirings import LARGEST_EXPONENT, Sum

NEEDED_STATES = {"matches": (M,), "gaps": (X, Y), "transitions": tuple(STATES)}

Usage = dict[str, list[Array]]


def posterior(layout: Strips, lattice: Lattice, wanted: tuple[str, ...]) -> list[Array]:
    """log Z, then its gradient for each `wanted` field: how often, on average, a score is used."""
    states = {state for name in wanted for state in NEEDED_STATES[name]}
    forward, total, begun = sweep_forward(Sum, layout, lattice, states)
    overflow = jnp.where(begun.exponent > LARGEST_EXPONENT, jnp.nan, 0)
    total = total._replace(mantissa=total.mantissa + overflow)
    if not wanted:
        return [total.log()]
    whole = jax.tree.map(lambda a: jnp.tile(a, layout.slots), total)

    def usage(name: str, diagonal: Diagonal) -> list[Array]:
        before = diagonal.alongside
        if name == "transitions":
            steps = diagonal.transitions
            paths = [before[a].times(steps[a, b]).times(diagonal.onward[b]) for a, b in ALLOWED]
        else:
            paths = [before[state].times(diagonal.at[state]) for state in NEEDED_STATES[name]]
        return [weight.share_of(whole) for weight in paths]

    def visit(diagonal: Diagonal, sums: Usage) -> tuple[Usage, Usage]:
        by_cell = {name: usage(name, diagonal) for name in wanted if name not in sums}
        return by_cell, jax.tree.map(jnp.add, sums, {name: usage(name, diagonal) for name in sums})

    is_summed = "transitions" in wanted and not lattice.varying
    zeros = (
        {"transitions": [jnp.zeros((), total.mantissa.dtype)] * len(ALLOWED)} if is_summed else {}
    )
    by_cell, sums = sweep(Sum, layout, lattice, visit, zeros, layout.unskew, forward, backward=True)
    used = jax.tree.map(layout.join, by_cell) | jax.tree.map(lambda a: a.sum((0, 1)), sums)
    if "transitions" in used:
        used["transitions"].insert(3 * Y + X, jnp.zeros_like(used["transitions"][0]))
    return [
        total.log(),
        *(jnp.stack(used[n], -2).reshape(getattr(lattice, n).shape) for n in wanted),
    ]
