"""What the networks see of a template's shape. C-alphas suffice, and no rotation changes it.

Every feature is continuous in the coordinates, so gradients agree with finite differences. No
matrix product touches a coordinate, since an accelerator would round it.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxthread.features.geometry import BETA_CARBON, frames, unit

NEIGHBOURS = 12
SPARE_NEIGHBOURS = 3
"""So many more are looked at, so that two which tie for the last place can share it."""
SOFTNESS = 0.1
"""In angstroms: how gradually a residue enters a count, or leaves the neighbours."""
ALONG_CHAIN = np.array([-4, -3, -2, -1, 1, 2, 3, 4])
SHELLS = (8.0, 11.0, 15.0)
DISTANCE_CENTRES = np.linspace(4.0, 12.0, 7, dtype=np.float32)
SEPARATION_EDGES = np.array([-12, -4, -3, -2, -1, 0, 2, 3, 4, 5, 13])
SIDE_CHAIN_REACH = 1.8
"""How far from a C-alpha the contacts' side chain lies, in angstroms."""
FAR = 1e3


class Shape(NamedTuple):
    local: Float[Array, "*batch residue feature"]
    neighbours: Int[Array, "*batch residue neighbour"]
    shares: Float[Array, "*batch residue neighbour"]
    """Each neighbour's weight in a mean over them."""
    edges: Float[Array, "*batch residue neighbour edge_feature"]
    atoms: Float[Array, "*batch residue 2 3"]
    """The C-alpha and a point in its side chain."""
    carbons: Float[Array, "*batch residue 2 3"]
    """The C-alpha and a virtual C-beta."""
    axes: Float[Array, "*batch residue 3 3"]


def inner(first: Array, second: Array) -> Array:
    return jnp.asarray(sum(first[..., k] * second[..., k] for k in range(3)))


def distances(points: Float[Array, "*batch residue 3"]) -> Float[Array, "*batch residue residue"]:
    """Never quite zero, where the gradient would be undefined."""
    squares = sum((points[..., :, None, k] - points[..., None, :, k]) ** 2 for k in range(3))
    return jnp.sqrt(squares + 1e-6)


def padded_frames(trace: Float[Array, "residue 3"], length: Array) -> Float[Array, "residue 3 3"]:
    inside = jnp.arange(len(trace)).clip(1, jnp.maximum(length - 2, 1))
    return frames(trace)[inside] * (length > 2)


def shape_of(trace: Float[Array, "residue 3"], length: Int[Array, ""]) -> Shape:
    size = len(trace)
    residue, real = jnp.arange(size)[:, None], jnp.arange(size) < length
    trace = (trace - (trace * real[:, None]).sum(0) / length) * real[:, None]
    axes = padded_frames(trace, length)
    apart = jnp.where(real & (residue != residue.T), distances(trace), FAR)

    def offsets(others: Array) -> Float[Array, "residue other 3"]:
        return inner((trace[others] - trace[:, None])[:, :, None], axes[:, None])

    nearby = residue + ALONG_CHAIN
    present = (nearby >= 0) & (nearby < length)
    chain = offsets(nearby.clip(0, size - 1)).clip(-16, 16) * present[..., None]
    # Half-sphere exposure: neighbours on the side chain's side and on the other.
    outward = jax.nn.sigmoid(inner(trace[None] - trace[:, None], axes[:, None, 0]) / SOFTNESS)
    counts = [
        (jax.nn.sigmoid((radius - apart) / SOFTNESS) * side).sum(1) / (radius**3 / 80) - 1
        for radius in SHELLS
        for side in (outward, 1 - outward)
    ]
    local = [chain.reshape(size, -1) / 4, jnp.sqrt(inner(chain, chain) + 1e-8) / 4 - 2, present]

    taken = NEIGHBOURS + SPARE_NEIGHBOURS
    candidates = jnp.pad(apart, [(0, 0), (0, max(0, taken - size))], constant_values=FAR)
    nearest, neighbours = jax.lax.top_k(-candidates, taken)
    nearest, neighbours = -nearest, neighbours.clip(max=size - 1)
    reach = nearest[:, NEIGHBOURS - 1 : NEIGHBOURS + 1].mean(1, keepdims=True)
    shares = jax.nn.sigmoid((reach - nearest) / SOFTNESS) * (nearest < FAR)
    separation = (neighbours - residue)[..., None] >= SEPARATION_EDGES
    edges = [
        jnp.exp(-(((nearest[..., None] - DISTANCE_CENTRES) / 1.3) ** 2)),
        unit(offsets(neighbours)),
        inner(axes[:, None, :, None], axes[neighbours][:, :, None]).reshape(size, taken, 9),
        separation.sum(-1, keepdims=True) == np.arange(len(SEPARATION_EDGES) + 1),
    ]
    beta = inner(axes.swapaxes(1, 2), jnp.asarray(BETA_CARBON, trace.dtype))
    return Shape(
        jnp.column_stack([*local, *counts]),
        neighbours,
        shares / (shares.sum(1, keepdims=True) + 1e-6),
        jnp.concatenate(edges, -1),
        jnp.stack([trace, trace + SIDE_CHAIN_REACH * axes[:, 0]], axis=1),
        jnp.stack([trace, trace + beta], axis=1),
        axes,
    )
