"""The TM-score (Zhang and Skolnick, Proteins 2004) of paired C-alphas."""

import numpy as np
from jaxtyping import Float, Int

from jaxthread.proteins import Template

ROUNDS = 12


def squared_distances(
    moving: Float[np.ndarray, "pair 3"],
    target: Float[np.ndarray, "pair 3"],
    weights: Float[np.ndarray, "start pair"],
) -> Float[np.ndarray, "start pair"]:
    """After the best weighted superposition (Kabsch), for each row of weights."""
    weights = weights / weights.sum(1, keepdims=True)
    source, goal = (points - (weights @ points)[:, None] for points in (moving, target))
    left, _, right = np.linalg.svd((source * weights[..., None]).swapaxes(1, 2) @ goal)
    left[..., 2] *= np.sign(np.linalg.det(left @ right))[:, None]
    return ((source @ (left @ right) - goal) ** 2).sum(-1)


def tm_score(
    moving: Float[np.ndarray, "pair 3"], target: Float[np.ndarray, "pair 3"], length: int
) -> float:
    """Over a protein of `length` residues, at the best superposition found.

    Each start superposes one fragment. Reweighting by the score's slope then never lowers it.
    """
    count = len(moving)
    scale = max(0.5, 1.24 * np.cbrt(length - 15) - 1.8)
    sizes = {max(min(count, 4), count >> halvings) for halvings in range(5)}
    pair = np.arange(count)
    weights = np.array(
        [
            (pair >= start) & (pair < start + size)
            for size in sizes
            for start in range(0, count - size + 1, max(1, size // 2))
        ],
        float,
    )
    for _ in range(ROUNDS):
        closeness = 1 / (1 + squared_distances(moving, target, weights) / scale**2)
        weights = closeness**2
    return float(closeness.sum(1).max() / length)


def alignment_tm(pairs: Int[np.ndarray, "pair 2"], native: Template, template: Template) -> float:
    """Of the matched template C-alphas against the query's own structure, over its length."""
    if not len(pairs):
        return 0.0
    rows, columns = pairs.T
    return tm_score(template.alpha_carbons[columns], native.alpha_carbons[rows], len(native))
