"""How a batch of lattices is spread over a device. Results do not depend on anything here."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import jaxlib.version
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array

from jaxthread.crf.lattice import Lattice, Strips

T = TypeVar("T")

VECTOR = 8
WIDEST = 320
"""The most slots, over all lanes, whose working arrays fit a CPU's first-level cache."""
CELLS_AT_ONCE = 1_500_000
"""Past this, the allocator maps fresh scratch memory on each call, and page faults dominate."""
# In units of the time for one slot: a slot left over from whole vectors, a diagonal and a strip.
SCALAR_COST = 3
DIAGONAL_COST = 32
STRIP_COST = 1500

# Other releases get the ordinary, slower loop until the tests have passed on them with the hint.
KERNEL_HINT_TESTED = jaxlib.version.__version_info__[:2] == (0, 10)


def as_one_kernel(scan: Callable[[], T]) -> T:
    """Ask XLA's CPU backend to compile a scan with an elementwise body as one function.

    By default it dispatches each of a step's dozen small kernels through its runtime, which costs
    more than their arithmetic. The attributes are XLA's internal ones, and it aborts if the scan
    closes over an array that it never reads. So the barrier is needed: without it, XLA would fold
    a constant operand into the body and leave the parameter unread.
    """
    closed, shapes = jax.make_jaxpr(scan, return_shape=True)()
    operands = lax.optimization_barrier(closed.consts)
    outputs = jax.jit(partial(jax.core.eval_jaxpr, closed.jaxpr))(operands)
    outputs = set_xla_metadata(outputs, xla_cpu_small_call="true", inlineable="false")
    result: T = jax.tree.unflatten(jax.tree.structure(shapes), outputs)
    return result


def cpu_layout(pairs: int, rows: int, columns: int) -> tuple[int, Strips]:
    """How many pairs to take side by side, and how to cut them, for the least estimated time."""

    def cost(choice: tuple[int, Strips]) -> int:
        lanes, layout = choice
        width = lanes * layout.slots
        remainders = (width - lanes) % VECTOR + width % VECTOR + lanes % VECTOR
        strip = layout.diagonals * (width + DIAGONAL_COST + SCALAR_COST * remainders) + STRIP_COST
        return -(-pairs // lanes) * layout.count * strip

    most_lanes = max(1, min(pairs, WIDEST // 4, CELLS_AT_ONCE // (rows * columns)))
    choices = (
        (lanes, Strips(rows, columns, slots, KERNEL_HINT_TESTED))
        for lanes in range(1, most_lanes + 1)
        for slots in range(2, WIDEST // lanes + 1)
    )
    return min(choices, key=cost)


def in_lanes(function: Callable[..., T], layout: Strips, *batched: Any) -> T:
    results = function(layout, *jax.tree.map(lambda a: jnp.moveaxis(a, 0, -1), batched))
    moved: T = jax.tree.map(lambda a: jnp.moveaxis(a, -1, 0), results)
    return moved


def few_at_a_time(function: Callable[..., T], lattices: Lattice, *others: Any) -> T:
    """For a CPU: a strip's arrays stay in cache, and one group's scratch memory serves the next."""
    pairs = len(lattices.matches)
    lanes, layout = cpu_layout(*lattices.matches.shape)

    def grouped(array: Array) -> Array:
        filled = jnp.concatenate([array, array[: -pairs % lanes]])
        return filled.reshape(-1, lanes, *array.shape[1:])

    groups = jax.tree.map(grouped, (lattices, *others))
    results = lax.map(lambda group: in_lanes(function, layout, *group), groups)
    flat: T = jax.tree.map(lambda a: lax.collapse(a, 0, 2)[:pairs], results)
    return flat


def all_at_once(function: Callable[..., T], lattices: Lattice, *others: Any) -> T:
    """For an accelerator: the fewest, widest steps."""
    _, rows, columns = lattices.matches.shape
    layout = Strips(rows, columns, max(2, min(rows, columns)), one_kernel=False)
    return in_lanes(function, layout, lattices, *others)


def of_no_pairs(function: Callable[..., T], *batched: Any) -> T:
    one = jax.tree.map(lambda a: jax.ShapeDtypeStruct((1, *a.shape[1:]), a.dtype), batched)
    shapes = jax.eval_shape(partial(all_at_once, function), *one)
    empty: T = jax.tree.map(lambda a: jnp.zeros((0, *a.shape[1:]), a.dtype), shapes)
    return empty


def over_batch(function: Callable[..., T], lattices: Lattice, *others: Any) -> T:
    """Apply `function(layout, lattice, *others)`, which works on lanes, along the first axis."""
    if not len(lattices.matches):
        return of_no_pairs(function, lattices, *others)
    result: T = lax.platform_dependent(
        lattices,
        *others,
        cpu=partial(few_at_a_time, function),
        default=partial(all_at_once, function),
    )
    return result
