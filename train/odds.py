"""The log-odds that a hit shares the query's fold, fitted on held-out searches.

Every stage's model is fitted on one population: each query with each template, weighted so that
`PRIOR` of them share a fold. That is what puts their scores on one scale.
"""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxthread.values.calibration import PRIOR, TAIL_SCORES, linear, sigmoid
from train.dataset import TooLittleDataError
from train.logistic import logistic
from train.observing import Searched
from train.sensitivity import LEVELS, sensitivity
from train.trials import Trials

SURE = float(np.log(0.9 / 0.1))
SURE_PRECISION = 0.98
HIGHEST_DECOY = float(np.log(0.4 / 0.6))
"""Under a half, with a margin for the decoys that were not tried."""
DECOY_WEIGHT = 3
"""A fit that tells decoys apart is better than one that must be lowered for every hit."""
CLOSENESS = 4
"""The place of identity among `fold_features`."""
MOST_CAUTION = 1.5
"""One wrong label should not cost every hit more log-odds than this."""

log = logging.getLogger(__name__)


class Population(NamedTuple):
    """Pairings of a query with a template, as columns."""

    features: np.ndarray
    related: np.ndarray
    stands_for: np.ndarray
    decoy: np.ndarray
    own: np.ndarray
    """Whether the query was made from the template."""
    shortlisted: np.ndarray
    relatedness: np.ndarray

    def where(self, chosen: np.ndarray) -> "Population":
        return Population(*(column[chosen] for column in self))


def population(trials: Trials, searches: Sequence[Searched], aligned: bool) -> Population:
    """The sample that was aligned, with the aligner's features; or all, with the screen's."""

    def columns(search: Searched) -> tuple[np.ndarray, ...]:
        every = np.arange(len(search.related))
        chosen, ones = search.aligned if aligned else every, np.ones(len(every))
        decoy = search.trial.kind == "decoy"
        return (
            search.features if aligned else np.column_stack([search.relatedness, ones]),
            search.related[chosen],
            search.stands_for if aligned else ones,
            np.full(len(chosen), decoy),
            (chosen == trials.numbers[search.trial.name]) & (not decoy),
            search.shortlisted()[chosen],
            search.relatedness[chosen],
        )

    if not any(search.related[search.aligned].any() for search in searches):
        raise TooLittleDataError("calibration needs more held-out queries with relatives")
    return Population(*map(np.concatenate, zip(*map(columns, searches), strict=True)))


def same_fold(pairings: Population, whole: Population) -> tuple[float, ...]:
    """`pairings` are a part of `whole`, or a sample of it."""
    true, false = (whole.stands_for[whole.related == side].sum() for side in (True, False))
    weights = pairings.stands_for * np.where(pairings.related, PRIOR / true, (1 - PRIOR) / false)
    weights[pairings.decoy] *= DECOY_WEIGHT
    return logistic(pairings.features, pairings.related, weights)


def with_identity_in_favour(fit: tuple[float, ...], place: int) -> tuple[float, ...]:
    """Close pairs are too few to fit well, and their identity never tells against them."""
    return tuple(max(0.0, c) if i == place else c for i, c in enumerate(fit))


def false_tail(scores: np.ndarray, pairings: Population) -> tuple[float, ...]:
    """Where too few unrelated pairs score so high, it falls as fast as true log-odds make it."""
    false = ~pairings.related & ~pairings.decoy
    scores, shares = scores[false], pairings.stands_for[false] / pairings.stands_for[false].sum()
    tail: list[float] = []
    for score in TAIL_SCORES:
        above = scores >= score
        enough = above.sum() >= 5 or not tail
        tail.append(
            np.log(shares[above].sum() + 1e-12) if enough else tail[-1] - np.diff(TAIL_SCORES)[0]
        )
    return tuple(np.round(tail, 3).tolist())


def precision(scores: np.ndarray, pairings: Population) -> float:
    sure = (scores >= SURE) & ~pairings.own
    wrong = pairings.stands_for[sure & ~pairings.related].sum()
    return float(1 - wrong / max(1, pairings.stands_for[sure].sum()))


def caution(name: str, scores: np.ndarray, pairings: Population) -> float:
    """What to take off every score, so that no decoy is likely and the sure hits are right."""
    decoy = scores[pairings.decoy].max(initial=-np.inf)
    for less in np.linspace(0, MOST_CAUTION, 16).round(1).tolist():
        if decoy - less <= HIGHEST_DECOY and precision(scores - less, pairings) >= SURE_PRECISION:
            break
    else:
        log.warning("%s: decoys or false hits still score too high", name)
    log.info(
        "%s: with %.1f off the log-odds, %.1f%% of the hits given 0.9 share the fold, "
        "the best decoy has %.2f, and the worst of a query's own structures %.3f",
        name,
        less,
        100 * precision(scores - less, pairings),
        sigmoid(decoy - less),
        sigmoid(scores[pairings.own].min(initial=np.inf) - less),
    )
    return float(less)


def lowered(coefficients: tuple[float, ...], place: int, less: float) -> tuple[float, ...]:
    return tuple(round(c - less * (i == place), 4) for i, c in enumerate(coefficients))


def fit_aligner(
    method: str, trials: Trials, searches: Sequence[Searched]
) -> dict[str, tuple[float, ...]]:
    """`same_fold` and `tail`, for an aligner on its own."""
    sample = population(trials, searches, aligned=True)
    fit = with_identity_in_favour(same_fold(sample, sample), CLOSENESS)
    fit = lowered(fit, 1, caution(method, linear(sample.features, fit), sample))
    return {"same_fold": fit, "tail": false_tail(linear(sample.features, fit), sample)}


def fit_cascade(trials: Trials, searches: Sequence[Searched]) -> dict[str, tuple[float, ...]]:
    """The screen's `same_fold`, `joint`, and the `tail` of the scores that a search ends with."""
    whole, sample = (population(trials, searches, aligned) for aligned in (False, True))
    screen, short = same_fold(whole, whole), sample.where(sample.shortlisted)
    screened = screen[0] * short.relatedness + screen[1]
    short = short._replace(features=np.column_stack([screened, short.features]))
    joint = with_identity_in_favour(same_fold(short, whole), 1 + CLOSENESS)
    rest = whole.where(~whole.shortlisted)

    scores = np.concatenate([linear(short.features, joint), linear(rest.features, screen)])
    sides = (side._replace(features=side.related) for side in (short, rest))
    final = Population(*map(np.concatenate, zip(*sides, strict=True)))
    less = caution("the search", scores, final)
    return {
        "same_fold": lowered(screen, 1, less),
        # It reads the screen's log-odds, which have been lowered already.
        "joint": lowered(joint, 2, less * (1 - joint[0])),
        "tail": false_tail(scores - less, final),
    }


def log_sensitivity(
    trials: Trials,
    searches: Sequence[Searched],
    aligner: tuple[float, ...],
    cascade: dict[str, tuple[float, ...]],
) -> None:
    """With each way of scoring the shortlist, over the queries that had all of theirs aligned."""
    found: dict[str, list[list[float]]] = {
        "joint score": [],
        "aligner alone": [],
        "screen alone": [],
    }
    slope, offset = cascade["same_fold"]
    for search in (search for search in searches if search.trial.kind == "ranked"):
        screened, kept = slope * search.relatedness + offset, search.shortlisted()[search.aligned]
        short, features = search.aligned[kept], search.features[kept]
        joint = linear(np.column_stack([screened[short], features]), cascade["joint"])
        ways = joint, linear(features, aligner), screened[short]
        for values, scores in zip(found.values(), ways, strict=True):
            standing = screened.copy()
            standing[short] = scores
            values.append(sensitivity(np.argsort(-standing), trials.relations(search.trial.name)))
    for name, values in found.items():
        means = np.nansum(values, 0) / np.isfinite(values).sum(0).clip(1)
        figures = ", ".join(
            f"{level} {mean:.3f}" for level, mean in zip(LEVELS, means, strict=True)
        )
        log.info("sensitivity of %d held-out queries, by the %s: %s", len(values), name, figures)
