"""log Z as a JAX primitive, so that its derivatives cost a few sweeps and store no history.

The gradient comes from the backward sweep. The Hessian is symmetric, so forward-mode through both
sweeps serves reverse mode too. `custom_jvp` cannot say that, and `custom_vjp` forbids forward mode.

Operands are a batched lattice's leaves, then a tangent for each field named in `along`. With no
tangents the results are log Z and the gradient for each `wanted` field; with tangents, the change
in those gradients.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, Float

from jaxthread.crf.execution import all_at_once, few_at_a_time
from jaxthread.crf.lattice import Lattice, Strips
from jaxthread.crf.posterior import NEEDED_STATES, posterior

Fields = tuple[str, ...]

partition_p = Primitive("crf_log_partition")
partition_p.multiple_results = True


def log_partition(lattices: Lattice) -> Float[Array, " batch"]:
    leaves, tree = jax.tree.flatten(lattices)
    result: Array = partition_p.bind(*leaves, tree=tree, wanted=(), along=())[0]
    return result


def unpack(operands: Sequence[Any], tree: Any) -> tuple[Lattice, list[Any]]:
    return tree.unflatten(operands[: tree.num_leaves]), list(operands[tree.num_leaves :])


def evaluate(
    mapper: Callable[..., list[Array]], *operands: Array, tree: Any, wanted: Fields, along: Fields
) -> list[Array]:
    def one(layout: Strips, lattice: Lattice, tangents: list[Array]) -> list[Array]:
        def at(fields: list[Array]) -> list[Array]:
            return posterior(
                layout, lattice._replace(**dict(zip(along, fields, strict=True))), wanted
            )

        fields = [getattr(lattice, name) for name in along]
        return jax.jvp(at, (fields,), (tangents,))[1][1:] if along else at(fields)

    return mapper(one, *unpack(operands, tree))


def result_types(*operands: Any, tree: Any, wanted: Fields, along: Fields) -> list[Any]:
    lattices, _ = unpack(operands, tree)
    gradients = [getattr(lattices, name) for name in wanted]
    scores: Any = lattices.matches
    sharding = scores.sharding.update(spec=jax.P(*scores.sharding.spec[:1]))
    return (
        gradients
        if along
        else [scores.update(shape=scores.shape[:1], sharding=sharding), *gradients]
    )


def jvp(
    operands: list[Any], tangents: list[Any], *, tree: Any, wanted: Fields, along: Fields
) -> tuple[list[Array], list[Array]]:
    if along:
        # Third and higher derivatives are rare: ordinary autodiff serves.
        plain = partial(evaluate, all_at_once, tree=tree, wanted=wanted, along=along)
        return jax.jvp(plain, tuple(operands), tuple(map(ad.instantiate_zeros, tangents)))
    fields = unpack(tangents, tree)[0]._asdict()
    moving = {n: fields[n] for n in NEEDED_STATES if not isinstance(fields[n], ad.Zero | None)}
    needed = tuple(name for name in NEEDED_STATES if name in wanted or name in moving)
    value, *found = partition_p.bind(*operands, tree=tree, wanted=needed, along=())
    gradients = dict(zip(needed, found, strict=True))
    change: Any = sum(jax.lax.collapse(gradients[n] * t, 1).sum(1) for n, t in moving.items())
    changes = (
        partition_p.bind(*operands, *moving.values(), tree=tree, wanted=wanted, along=tuple(moving))
        if wanted
        else []
    )
    return [value, *(gradients[name] for name in wanted)], [change, *changes]


def transpose(
    cotangents: list[Any], *operands: Any, tree: Any, wanted: Fields, along: Fields
) -> list[Any]:
    given = {n: c for n, c in zip(wanted, cotangents, strict=True) if not isinstance(c, ad.Zero)}
    if not given:
        return [None] * len(operands)
    leaves = operands[: tree.num_leaves]
    results = partition_p.bind(
        *leaves, *given.values(), tree=tree, wanted=along, along=tuple(given)
    )
    return [None] * len(leaves) + list(results)


def batch(
    operands: list[Array], axes: list[int | None], **params: Any
) -> tuple[list[Array], list[int]]:
    """`vmap` lengthens the batch."""
    size = next(a.shape[axis] for a, axis in zip(operands, axes, strict=True) if axis is not None)
    stacked = [
        jnp.broadcast_to(a, (size, *a.shape)) if axis is None else jnp.moveaxis(a, axis, 0)
        for a, axis in zip(operands, axes, strict=True)
    ]
    results = partition_p.bind(*(jax.lax.collapse(a, 0, 2) for a in stacked), **params)
    return [r.reshape(*stacked[0].shape[:2], *r.shape[1:]) for r in results], [0] * len(results)


partition_p.def_impl(partial(evaluate, all_at_once))  # reached only under `jax.disable_jit`
partition_p.def_abstract_eval(result_types)
mlir.register_lowering(partition_p, mlir.lower_fun(partial(evaluate, all_at_once)))
mlir.register_lowering(
    partition_p, mlir.lower_fun(partial(evaluate, few_at_a_time)), platform="cpu"
)
ad.primitive_jvps[partition_p] = jvp
ad.primitive_transposes[partition_p] = transpose
batching.primitive_batchers[partition_p] = batch
