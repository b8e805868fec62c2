"""Fitting the calibration on superfamilies that the network never saw."""

import logging
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize

from jaxthread.aligners.drnf import DrnfAligner
from jaxthread.calibration import PRIOR, Calibration, fold_features, pair_features, sigmoid
from jaxthread.errors import InputError
from jaxthread.io.weights import Weights
from jaxthread.modelling.tm_score import alignment_tm
from train.dataset import Dataset
from train.splits import fold
from train.tables import is_right

FEWEST_PAIRS = 50
MOST_PAIRS = 2000
RIDGE = 1e-5

log = logging.getLogger(__name__)


def logistic(
    features: Sequence[np.ndarray], targets: ArrayLike, weights: ArrayLike
) -> tuple[float, ...]:
    """Fit `sigmoid(features @ w).mean()` to each target: one feature row, or a group of rows."""
    rows = np.vstack(features)
    sizes = np.array([len(np.atleast_2d(group)) for group in features])
    group = np.repeat(np.arange(len(sizes)), sizes)
    truth, share = np.array(targets, float), np.array(weights) / np.sum(weights)

    def loss(w: np.ndarray) -> tuple[float, np.ndarray]:
        each = sigmoid(rows @ w)
        mean = (np.bincount(group, each) / sizes).clip(1e-12, 1 - 1e-12)
        value = -share @ (truth * np.log(mean) + (1 - truth) * np.log1p(-mean))
        slope = share * (mean - truth) / (mean * (1 - mean)) / sizes
        return value + RIDGE * w @ w, (slope[group] * each * (1 - each)) @ rows + 2 * RIDGE * w

    fitted = minimize(loss, np.zeros(rows.shape[1]), jac=True)
    return tuple(fitted.x.round(4).tolist())


def calibrate(data: Dataset, weights: Weights, max_length: int) -> Calibration:
    """From the `holdout` pairs, and twice as many pairs of their proteins across folds."""
    rng = np.random.default_rng(0)
    pairs = [pair for pair in data.pairs["holdout"] if max(pair.lengths()) <= max_length]
    related = [pairs[i] for i in rng.permutation(len(pairs))[:MOST_PAIRS]]
    related = [pair.swapped() if rng.random() < 0.5 else pair for pair in related]
    names = sorted({name for pair in related for name in pair[:2]})
    folds = {name: fold(data.domains[name].sccs) for name in names}
    if len(related) < FEWEST_PAIRS or len(set(folds.values())) < 2:
        raise InputError(f"calibration needs {FEWEST_PAIRS} held-out pairs, from two folds or more")
    drawn = rng.choice(names, (2 * len(related), 2)).tolist()
    unrelated = [(query, template) for query, template in drawn if folds[query] != folds[template]]
    log.info("calibrating on %d related and %d unrelated pairs", len(related), len(unrelated))

    aligner, proteins = DrnfAligner(weights, data.store), [data.domains[n].protein for n in names]
    queries = dict(zip(names, aligner.encode_queries(proteins), strict=True))
    templates = dict(zip(names, aligner.encode_templates(proteins), strict=True))
    everything = [pair[:2] for pair in related] + unrelated
    matches, outputs = zip(
        *aligner.predict([(queries[q], templates[t]) for q, t in everything]), strict=True
    )

    right = np.concatenate(
        [is_right(found, pair.matches()) for found, pair in zip(matches, related, strict=False)]
    )
    per_pair = [pair_features(output) for output in outputs]
    closeness = []
    for found, both in zip(matches, everything, strict=True):
        native, template = (data.domains[name].protein for name in both)
        closeness.append(alignment_tm(found, native, template) * len(native) / len(found))
    is_related = np.arange(len(everything)) < len(related)
    even = np.where(is_related, 1 / len(related), 1 / len(unrelated))
    return Calibration(
        logistic(list(np.vstack(per_pair[: len(related)])), right, np.ones(len(right))),
        logistic(per_pair, closeness, even),
        logistic(
            [fold_features(output) for output in outputs],
            is_related,
            even * np.where(is_related, PRIOR, 1 - PRIOR),
        ),
    )
