"""Rigid superposition (Kabsch), with no reflection."""

import numpy as np
from jaxtyping import Float


def superposed(
    points: Float[np.ndarray, "point 3"],
    moving: Float[np.ndarray, "pair 3"],
    target: Float[np.ndarray, "pair 3"],
    weights: Float[np.ndarray, "*start pair"],
) -> Float[np.ndarray, "*start point 3"]:
    """`points`, moved as `moving` must be to lie best on `target`, for each row of weights."""
    weights = weights + 1e-12
    weights = (weights / weights.sum(-1, keepdims=True))[..., None, :]
    origin, destination = weights @ moving, weights @ target
    left, _, right = np.linalg.svd(
        (moving - origin).swapaxes(-1, -2) * weights @ (target - destination)
    )
    left[..., 2] *= np.sign(np.linalg.det(left @ right))[..., None]
    moved: np.ndarray = (points - origin) @ (left @ right) + destination
    return moved
