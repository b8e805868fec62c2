"""Frames, torsions and virtual C-betas of a trace of C-alphas."""

from typing import Any

import numpy as np
from jaxtyping import Float

Vectors = Float[Any, "*points 3"]

LONGEST_STEP = 4.3
"""Consecutive C-alphas further apart than this, in angstroms, are not bonded."""
BETA_CARBON = np.array([1.117, 0.168, -0.934])
"""A C-beta's mean place in its C-alpha's frame. Half of all real ones lie within 0.35 angstroms."""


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
