"""From a network's outputs to probabilities, by small logistic models."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxthread.values.proteins import Protein

PRIOR = 0.02
"""The share of templates taken to have the query's fold before looking at them."""
TWILIGHT = 0.3
"""More identity than this, over the shorter protein, is evidence by itself."""
SHORT = 40
"""A shorter protein counts as this long, since a few residues may be identical by chance."""
TAIL_SCORES = np.arange(-10.0, 5.0, 2)


class Outputs(NamedTuple):
    """What a network says of one alignment."""

    pairs: Int[np.ndarray, "pair 2"]
    marginals: Float[np.ndarray, " pair"]
    identical: Bool[np.ndarray, " pair"]
    relatedness: float
    query_length: int
    template_length: int
    probable: tuple[np.ndarray, np.ndarray]
    """As `Alignment.probable`."""

    @classmethod
    def of(
        cls,
        query: Protein,
        template: Protein,
        partners: Int[np.ndarray, " query"],
        marginals: Float[np.ndarray, " query"],
        relatedness: float,
        levels: np.ndarray,
    ) -> "Outputs":
        rows = np.flatnonzero(partners >= 0)
        pairs = np.column_stack([rows, partners[rows]])
        same = query.identical(template, pairs)
        levels = levels[: len(query), : len(template)].ravel()
        probable = np.flatnonzero(levels > 0).astype(np.int32), levels[levels > 0]
        return cls(
            pairs, marginals[rows], same, float(relatedness), len(query), len(template), probable
        )


def sigmoid(log_odds: np.ndarray | float) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -log_odds))


def around(values: Float[np.ndarray, " pair"], reach: int) -> Float[np.ndarray, " pair"]:
    """The mean over `reach` pairs on either side, with zeros past the ends."""
    sums = np.cumsum(np.pad(values, (reach + 1, reach)))
    return (sums[2 * reach + 1 :] - sums[: -2 * reach - 1]) / (2 * reach + 1)


def pair_features(outputs: Outputs) -> Float[np.ndarray, "pair feature"]:
    marginals = outputs.marginals.astype(float).clip(1e-4, 1 - 1e-4)
    count, same = max(1, len(marginals)), outputs.identical.astype(float)
    log_odds, identity = np.log(marginals / (1 - marginals)), same.sum() / count
    unbroken = (np.diff(outputs.pairs, axis=0, prepend=-2) == 1).all(1).astype(float)
    features = [
        log_odds,
        1,
        np.tanh(outputs.relatedness / 6),
        np.log(min(outputs.query_length, 500) / 150),
        marginals.sum() / count,
        marginals,
        around(marginals, 3),
        around(marginals, 12),
        around(unbroken, 2),
        around(same, 5),
        identity,
        identity**4,
        log_odds * marginals.sum() / count,
        marginals.sum() / outputs.query_length,
    ]
    return np.column_stack(np.broadcast_arrays(*features))


def fold_features(outputs: Outputs) -> Float[np.ndarray, " feature"]:
    shorter = min(outputs.query_length, outputs.template_length)
    expected = float(outputs.marginals.sum())
    identity = float(outputs.marginals @ outputs.identical) / max(shorter, SHORT)
    close = 10 * max(0, identity - TWILIGHT)
    return np.array(
        [outputs.relatedness, 1, expected / shorter, np.log((expected + 1) / 50), close]
    )


def linear(features: np.ndarray, coefficients: tuple[float, ...]) -> np.ndarray:
    return features[..., : len(coefficients)] @ coefficients


def unless_empty(log_odds: np.ndarray, outputs: Outputs) -> float:
    return float(log_odds if len(outputs.pairs) else min(float(log_odds), 2 * TAIL_SCORES[0]))


@dataclass(frozen=True)
class Calibration:
    """Coefficients of the first so many features. The defaults pass the raw outputs through."""

    right_pair: tuple[float, ...] = (1.0,)
    pair_tm: tuple[float, ...] = (1.0,)
    same_fold: tuple[float, ...] = (1.0, -5.0)
    tail: tuple[float, ...] = ()
    """The log of the share of other folds that score above each of `TAIL_SCORES`."""
    joint: tuple[float, ...] = ()
    """The screen's alone: a shortlisted hit's log-odds, from the screen's and then NDThreader's
    `fold_features`. With it, `tail` is that of the whole search."""

    def of_pairs(self, outputs: Outputs) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's confidence, and what it should add to the TM-score, times the length."""
        features = pair_features(outputs)
        return sigmoid(linear(features, self.right_pair)), sigmoid(linear(features, self.pair_tm))

    def log_odds(self, outputs: Outputs) -> float:
        return unless_empty(linear(fold_features(outputs), self.same_fold), outputs)

    def joint_log_odds(self, screened: float, outputs: Outputs) -> float:
        return unless_empty(
            linear(np.append(screened, fold_features(outputs)), self.joint), outputs
        )

    def false_share(self, score: float) -> float:
        """Past the measured scores it falls by e for each unit, which true log-odds guarantee."""
        if not self.tail:
            return float(np.exp(min(0, np.log(PRIOR) - score)))
        measured = np.interp(score, TAIL_SCORES, self.tail, left=0)
        return float(np.exp(measured - max(0, score - TAIL_SCORES[-1])))
