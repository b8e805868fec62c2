"""What the networks see of a template's shape. C-alphas suffice, and no rotation changes it."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

Vectors = Float[Any, "*points 3"]

LONGEST_STEP = 4.3
"""Consecutive C-alphas further apart than this, in angstroms, are not bonded."""
NEIGHBOURS = 12
ALONG_CHAIN = np.array([-4, -3, -2, -1, 1, 2, 3, 4])
SHELLS = np.array([8.0, 11.0, 15.0])
DISTANCE_CENTRES = np.linspace(4.0, 12.0, 7)
SEPARATION_EDGES = np.array([-12, -4, -3, -2, -1, 0, 2, 3, 4, 5, 13])
SIDE_CHAIN_REACH = 1.8
"""How far from a C-alpha DRNF puts its side chain, in angstroms."""
BETA_CARBON = np.array([1.117, 0.168, -0.934])
"""A C-beta's mean place in its C-alpha's frame. Half of all real ones lie within 0.35 angstroms."""


class Geometry(NamedTuple):
    local: Float[np.ndarray, "*batch residue feature"]
    neighbours: Int[np.ndarray, "*batch residue neighbour"]
    edges: Float[np.ndarray, "*batch residue neighbour edge_feature"]
    atoms: Float[np.ndarray, "*batch residue 2 3"]
    """The C-alpha and a point in its side chain."""
    carbons: Float[np.ndarray, "*batch residue 2 3"]
    """The C-alpha and a virtual C-beta."""


def unit(vectors: Vectors) -> Vectors:
    """This and the next two take NumPy's arrays or JAX's."""
    return vectors * ((vectors**2).sum(-1, keepdims=True) + 1e-4) ** -0.5


def dihedral(a: Vectors, b: Vectors, c: Vectors, d: Vectors) -> Float[Any, "*points"]:
    xp, axis = a.__array_namespace__(), unit(c - b)
    first, second = xp.cross(b - a, axis), xp.cross(axis, d - c)
    return xp.arctan2((xp.cross(first, second) * axis).sum(-1), (first * second).sum(-1) + 1e-9)


def frames(trace: Float[Any, "residue 3"]) -> Float[Any, "residue axis 3"]:
    """Axes at each C-alpha: out of the chain's bend, along the chain, and normal to both."""
    xp = trace.__array_namespace__()
    if len(trace) < 3:
        return xp.zeros((len(trace), 3, 3))
    bonds = unit(trace[1:] - trace[:-1])
    outward, along = unit(bonds[:-1] - bonds[1:]), unit(bonds[:-1] + bonds[1:])
    axes = xp.stack([outward, along, xp.cross(outward, along)], axis=1)
    return xp.concatenate([axes[:1], axes, axes[-1:]])


def alpha_and_beta(trace: Float[np.ndarray, "residue 3"]) -> Float[np.ndarray, "residue 2 3"]:
    """Each C-alpha, with the virtual C-beta between which distograms measure."""
    return np.stack([trace, trace + BETA_CARBON @ frames(trace)], axis=1).astype(np.float32)


def geometry(trace: Float[np.ndarray, "residue 3"]) -> Geometry:
    count = len(trace)
    residue = np.arange(count)[:, None]
    axes, centred = frames(trace), trace - trace.mean(0)
    offsets = (trace[None] - trace[:, None]) @ axes.swapaxes(1, 2).astype(np.float32)
    distances = np.linalg.norm(offsets, axis=-1)

    nearby = residue + ALONG_CHAIN
    present = (nearby >= 0) & (nearby < count)
    chain = offsets[residue, nearby.clip(0, count - 1)].clip(-16, 16) * present[..., None]
    # Half-sphere exposure: neighbours on the side chain's side and on the other.
    outward = offsets[..., 0] > 0
    counts = [
        ((distances < radius) & (distances > 0) & side).sum(1) / (radius**3 / 80) - 1
        for radius in SHELLS
        for side in (outward, ~outward)
    ]
    local = [chain.reshape(count, -1) / 4, np.linalg.norm(chain, axis=-1) / 4 - 2, present]

    ranks = np.arange(1, NEIGHBOURS + 1).clip(max=count - 1)
    neighbours = np.argsort(distances, axis=1, kind="stable")[:, ranks]
    edges = [
        np.exp(-(((distances[residue, neighbours, None] - DISTANCE_CENTRES) / 1.3) ** 2)),
        unit(offsets[residue, neighbours]),
        (axes[:, None] @ axes[neighbours].swapaxes(2, 3)).reshape(count, NEIGHBOURS, 9),
        np.eye(len(SEPARATION_EDGES) + 1)[np.digitize(neighbours - residue, SEPARATION_EDGES)],
    ]
    return Geometry(
        np.column_stack([*local, *counts]).astype(np.float32),
        neighbours.astype(np.int32),
        np.concatenate(edges, -1).astype(np.float32),
        np.stack([centred, centred + SIDE_CHAIN_REACH * axes[:, 0]], axis=1).astype(np.float32),
        alpha_and_beta(centred),
    )
