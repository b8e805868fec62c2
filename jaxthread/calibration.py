"""From the network's outputs to probabilities, by three small logistic models."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

PRIOR = 0.02
"""The share of templates taken to have the query's fold before looking at them."""


class Outputs(NamedTuple):
    """What the network says of one alignment."""

    marginals: Float[np.ndarray, " pair"]
    relatedness: float
    query_length: int
    template_length: int


def sigmoid(log_odds: np.ndarray | float) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -log_odds))


def pair_features(outputs: Outputs) -> Float[np.ndarray, "pair 5"]:
    marginals = outputs.marginals.astype(float).clip(1e-4, 1 - 1e-4)
    shared = [1, np.tanh(outputs.relatedness / 6), np.log(min(outputs.query_length, 500) / 150)]
    overall = np.tile([*shared, marginals.sum() / max(1, len(marginals))], (len(marginals), 1))
    return np.column_stack([np.log(marginals / (1 - marginals)), overall])


def fold_features(outputs: Outputs) -> Float[np.ndarray, " 4"]:
    shorter = min(outputs.query_length, outputs.template_length)
    expected = float(outputs.marginals.sum())
    return np.array([outputs.relatedness, 1, expected / shorter, np.log((expected + 1) / 50)])


@dataclass(frozen=True)
class Calibration:
    """Coefficients of the features above. The defaults pass the network's outputs through."""

    right_pair: tuple[float, ...] = (1.0, 0.0, 0.0, 0.0, 0.0)
    pair_tm: tuple[float, ...] = (1.0, 0.0, 0.0, 0.0, 0.0)
    same_fold: tuple[float, ...] = (1.0, -5.0, 0.0, 0.0)

    def confidence(self, outputs: Outputs) -> Float[np.ndarray, " pair"]:
        return sigmoid(pair_features(outputs) @ self.right_pair)

    def expected_tm(self, outputs: Outputs) -> float:
        """Each pair adds at most 1 / length to the TM-score; the model predicts how much of it."""
        return float(sigmoid(pair_features(outputs) @ self.pair_tm).sum() / outputs.query_length)

    def log_odds(self, outputs: Outputs) -> float:
        return float(fold_features(outputs) @ self.same_fold)
