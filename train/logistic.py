"""Logistic regression, on weighted rows or on the means of groups of rows."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize

from jaxthread.values.calibration import sigmoid

RIDGE = 1e-6


def logistic(
    features: np.ndarray | Sequence[np.ndarray], targets: ArrayLike, weights: ArrayLike
) -> tuple[float, ...]:
    """Fit `sigmoid(features @ w).mean()` to each target: an array's row, or a group of rows."""
    if isinstance(features, np.ndarray):
        rows, sizes = features, np.ones(len(features), int)
    else:
        rows, sizes = np.vstack(features), np.array(list(map(len, features)))
    group = np.repeat(np.arange(len(sizes)), sizes)
    truth, share = np.array(targets, float), np.array(weights) / np.sum(weights)

    def loss(w: np.ndarray) -> tuple[float, np.ndarray]:
        each = sigmoid(rows @ w)
        mean = (np.bincount(group, each) / sizes).clip(1e-12, 1 - 1e-12)
        value = -share @ (truth * np.log(mean) + (1 - truth) * np.log1p(-mean))
        slope = share * (mean - truth) / (mean * (1 - mean)) / sizes
        return value + RIDGE * w @ w, (slope[group] * each * (1 - each)) @ rows + 2 * RIDGE * w

    fitted = minimize(loss, np.zeros(rows.shape[1]), jac=True, tol=1e-7)
    return tuple(fitted.x.round(4).tolist())
