"""How a batch of lattices is spread over a device. Results do not depend on anything here."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import jax
import jaxlib.version
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata

from jaxthread.crf.lattice import Lattice, Strips

T = TypeVar("T")

VECTOR = 8
WIDEST_STRIP = 256
# The fixed costs of a diagonal and of a strip on a CPU, in units of the time for one slot.
DIAGONAL_COST = 24
STRIP_COST = 3000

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


def cpu_layout(rows: int, columns: int) -> Strips:
    widths = range(VECTOR, WIDEST_STRIP + 1, VECTOR)
    return min(
        (Strips(rows, columns, slots, one_kernel=KERNEL_HINT_TESTED) for slots in widths),
        key=lambda s: s.count * (s.diagonals * (s.slots + DIAGONAL_COST) + STRIP_COST),
    )


def pair_by_pair(function: Callable[..., T], lattices: Lattice, *others: Any) -> T:
    """For a CPU: a strip's arrays stay in cache, and one pair's scratch memory serves the next."""
    layout = cpu_layout(*lattices.matches.shape[1:])
    result: T = lax.map(lambda pair: function(layout, *pair), (lattices, *others))
    return result


def all_at_once(function: Callable[..., T], lattices: Lattice, *others: Any) -> T:
    """For an accelerator: the fewest, widest steps."""
    _, rows, columns = lattices.matches.shape
    layout = Strips(rows, columns, min(rows, columns), one_kernel=False)
    return jax.vmap(partial(function, layout))(lattices, *others)


def over_batch(function: Callable[..., T], lattices: Lattice, *others: Any) -> T:
    """Map `function(layout, lattice, *others)` over the first axis, as suits the device."""
    result: T = lax.platform_dependent(
        lattices,
        *others,
        cpu=partial(pair_by_pair, function),
        default=partial(all_at_once, function),
    )
    return result
