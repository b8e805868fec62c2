"""Fitting the calibration on superfamilies that the networks never saw."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jaxthread.io.weights import Weights
from jaxthread.values.calibration import Calibration
from jaxthread.values.errors import InputError
from train.dataset import Dataset, TooLittleDataError
from train.doubting import with_doubts
from train.logistic import logistic
from train.observing import SHARES, Observed, Observer
from train.odds import fit_aligner, fit_cascade, log_sensitivity
from train.trials import Trials

LONGEST = 400
PARTS = (*SHARES, "lddt")
NEEDS = {"admm": "ndthreader", "lddt": "restraints"}

log = logging.getLogger(__name__)


def fit_pairs(method: str, observed: Observed) -> dict[str, tuple[float, ...]]:
    if not observed.pairs or not observed.closeness:
        raise TooLittleDataError(f"calibration needs more short held-out pairs for {method}")
    log.info(
        "calibrating %s on %d aligned and %d searched pairs",
        method,
        len(observed.pairs),
        sum(len(search.aligned) for search in observed.searches),
    )
    features, right, weights = zip(*observed.pairs, strict=True)
    each = np.repeat(weights, list(map(len, right)))
    groups, closeness = zip(*observed.closeness, strict=True)
    return {
        "right_pair": logistic(np.vstack(features), np.concatenate(right), each),
        "pair_tm": logistic(groups, closeness, np.ones(len(groups))),
    }


def fit_methods(trials: Trials, weights: Weights, methods: Sequence[str]) -> dict[str, Calibration]:
    """The screen's calibration holds the joint score, so it needs NDThreader's outputs too."""
    needed = list(dict.fromkeys([*methods, *["ndthreader"] * ("screen" in methods)]))
    observed = Observer(trials, weights, needed).run()
    odds = {m: fit_aligner(m, trials, observed[m].searches) for m in needed if m != "screen"}
    if "screen" in methods:
        searches = observed["ndthreader"].searches
        odds["screen"] = fit_cascade(trials, searches)
        log_sensitivity(trials, searches, odds["ndthreader"]["same_fold"], odds["screen"])
    return {m: Calibration(**fit_pairs(m, observed[m]), **odds[m]) for m in methods}


def calibrate(
    data: Dataset, weights: Weights, max_length: int, parts: Sequence[str] = (), effort: float = 1
) -> Weights:
    """`parts` are methods, "screen" and "lddt". The default is all that the weights can do."""
    data.read_with(weights)
    parts = parts or [part for part in PARTS if NEEDS.get(part, part) in weights.networks]
    if unknown := set(parts) - {*PARTS}:
        raise InputError(f"nothing to calibrate is named {unknown.pop()!r}")
    for part in parts:
        weights.network(NEEDS.get(part, part))  # which refuses one that is missing
    trials = Trials(data, max_length, effort)
    if methods := [part for part in parts if part != "lddt"]:
        fitted = fit_methods(trials, weights, methods)
        weights = replace(weights, calibration=weights.calibration | fitted)
    # The restraints read the confidence, so this comes last.
    return with_doubts(trials, weights, effort) if "lddt" in parts else weights
