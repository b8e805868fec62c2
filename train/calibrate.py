"""Fitting the calibration on superfamilies that the networks never saw."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize

from jaxthread.aligners.loading import ndthreader_of, new_aligner, screen_of
from jaxthread.aligners.networks import NetworkAligner
from jaxthread.aligners.screen import ScreenAligner
from jaxthread.io.weights import Weights
from jaxthread.modelling.builder import Builder
from jaxthread.modelling.measures import alignment_tm, lddt
from jaxthread.values.calibration import (
    PRIOR,
    TAIL_SCORES,
    Calibration,
    Outputs,
    fold_features,
    pair_features,
    sigmoid,
)
from jaxthread.values.errors import InputError
from train.batches import longer_side
from train.dataset import Dataset, TooLittleDataError
from train.splits import fold
from train.tables import Pair, is_right

FEWEST_PAIRS = 50
MOST_PAIRS = {"ndthreader": 900, "screen": 900, "drnf": 900, "admm": 100, "knn": 50}
"""Fewer for the slow methods."""
MOST_QUERIES = 500
OWN_STRUCTURE = 0.04
MODELS = 60
RIDGE = 1e-6

log = logging.getLogger(__name__)


def maybe_without_profile(p):
    return replace(p, profile=None)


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


class Calibrator:
    """The `holdout` pairs give the confidence. Searches with `holdout` queries give the rest."""

    def __init__(self, data: Dataset, weights: Weights, max_length: int) -> None:
        self.data, self.weights, self.rng = data, weights, np.random.default_rng(0)
        pairs = [pair for pair in data.pairs["holdout"] if longer_side(pair) <= max_length]
        self.queries = sorted({name for pair in pairs for name in pair[:2]})
        self.folds = {name: fold(domain.sccs) for name, domain in data.domains.items()}
        if len(pairs) < FEWEST_PAIRS or len({self.folds[name] for name in self.queries}) < 2:
            raise TooLittleDataError(
                f"calibration needs {FEWEST_PAIRS} held-out pairs, from two folds or more"
            )
        self.pairs = [self.varied(pairs[i]) for i in self.rng.permutation(len(pairs))]
        self.templates = [protein.name for protein in data.proteins("holdout", max_length)]

    def varied(self, pair: Pair) -> Pair:
        if self.rng.random() < OWN_STRUCTURE:
            return Pair.of_itself(pair.query, pair.lengths()[0])
        return pair.swapped() if self.rng.random() < 0.5 else pair

    def aligner(self, method: str) -> NetworkAligner:
        if method == "screen":
            return ScreenAligner(ndthreader_of(self.aligner("ndthreader")))
        return new_aligner(method, self.weights, self.data.store)

    def encoded(self, aligner: NetworkAligner, names: Sequence[tuple[str, ...]]) -> list:
        queries, templates = (
            {name: maybe_without_profile(self.data.domains[name].protein) for name in side}
            for side in zip(*names, strict=True)
        )
        left = dict(zip(queries, aligner.encode_queries(list(queries.values())), strict=True))
        right = dict(
            zip(templates, aligner.encode_templates(list(templates.values())), strict=True)
        )
        return [(left[query], right[template]) for query, template in names]

    def searches(self, count: int, screened: bool) -> tuple[list[tuple[str, ...]], np.ndarray]:
        """About `count` of all pairings, and how many of those each stands for.

        If `screened`, those that the screen ranks high are favoured: they decide the E-values.
        """
        queries = self.rng.permutation(self.queries)[:MOST_QUERIES].tolist()
        names = np.array([[(query, template) for template in self.templates] for query in queries])
        likeness = self.rng.random(names.shape[:2])
        if screened and (screen := screen_of(self.aligner("drnf"))):
            domains = self.data.domains
            vectors = [screen.summarise(domains[name].protein).vectors for name in self.templates]
            for row, name in enumerate(queries):
                (query,) = screen.encode_queries([maybe_without_profile(domains[name].protein)])
                likeness[row] = screen.relatedness(
                    query.encoding.vectors[: len(query.protein)], vectors
                )
        distinct = names[..., 0] != names[..., 1]
        names, likeness = names[distinct], likeness[distinct]
        related = np.array([self.folds[query] == self.folds[template] for query, template in names])
        chances = np.zeros(len(names))
        chances[related] = 0.35 * count / related.sum()
        ranks = np.argsort(np.argsort(-likeness[~related])) + count / 10
        chances[~related] = 0.65 * count / ranks / (1 / ranks).sum()
        taken = self.rng.random(len(names)) < chances
        return list(map(tuple, names[taken].tolist())), 1 / chances[taken].clip(max=1)

    def closeness(self, outputs: Outputs, names: Sequence[str]) -> float:
        native, template = (self.data.domains[name].protein for name in names)
        return alignment_tm(outputs.pairs, native, template) * len(native) / len(outputs.pairs)

    def fit(
        self, method: str, searched: list[tuple[str, ...]], stands_for: np.ndarray
    ) -> Calibration:
        aligner, pairs = self.aligner(method), self.pairs[: MOST_PAIRS[method]]
        step = MOST_PAIRS["ndthreader"] // MOST_PAIRS[method]
        searched, stands_for = searched[::step], stands_for[::step]
        log.info(
            "calibrating %s on %d aligned and %d searched pairs", method, len(pairs), len(searched)
        )
        names = [*(pair[:2] for pair in pairs), *searched]
        outputs = aligner.predict(self.encoded(aligner, names))
        per_pair = [pair_features(output) for output in outputs]
        right = np.concatenate(
            [is_right(o.pairs, p.matches()) for o, p in zip(outputs, pairs, strict=False)]
        )
        scored = [*range(len(pairs)), *range(len(pairs), len(names), 4)]

        related = np.array(
            [self.folds[query] == self.folds[template] for query, template in searched]
        )
        shares = stands_for / np.where(
            related, stands_for[related].sum(), stands_for[~related].sum()
        )
        # The screen ranks before it aligns, so it has only its relatedness and the constant.
        features = np.array([fold_features(o) for o in outputs[len(pairs) :]])[
            :, : 2 if method == "screen" else None
        ]
        same_fold = logistic(list(features), related, shares * np.where(related, PRIOR, 1 - PRIOR))
        return Calibration(
            logistic(list(np.vstack(per_pair[: len(pairs)])), right, np.ones(len(right))),
            logistic(
                [per_pair[i] for i in scored],
                [self.closeness(outputs[i], names[i]) for i in scored],
                np.ones(len(scored)),
            ),
            same_fold,
            false_tail((features @ same_fold)[~related], shares[~related]),
        )

    def fit_lddt(self) -> tuple[float, ...]:
        """From models on the right templates and, for a tenth, on wrong ones."""
        aligner, names = (
            ndthreader_of(self.aligner("ndthreader")),
            [pair[:2] for pair in self.pairs[:MODELS]],
        )
        names += [(query, str(self.rng.choice(self.templates))) for query, _ in names[::10]]
        log.info("calibrating the predicted lDDT on %d models", len(names))
        features, measured = [], []
        for alignment in aligner.align(self.encoded(aligner, names)):
            atoms, each = Builder(aligner).atoms([alignment], seed=0)
            features += list(each)
            measured += list(
                lddt(atoms[:, 1], self.data.domains[alignment.query.name].protein.alpha_carbons)
            )
        return logistic(features, measured, np.ones(len(measured)))


def false_tail(scores: np.ndarray, shares: np.ndarray) -> tuple[float, ...]:
    """Where too few unrelated pairs score so high, it falls as fast as true log-odds make it."""
    tail: list[float] = []
    for score in TAIL_SCORES:
        above = scores >= score
        enough = above.sum() >= 5 or not tail
        tail.append(
            np.log(shares[above].sum() + 1e-12) if enough else tail[-1] - np.diff(TAIL_SCORES)[0]
        )
    return tuple(np.round(tail, 3).tolist())


def calibrate(
    data: Dataset, weights: Weights, max_length: int, parts: Sequence[str] = ()
) -> Weights:
    """`parts` are methods, "screen" and "lddt". The default is all that the weights can do."""
    data.read_with(weights)
    needs = {"admm": "ndthreader", "lddt": "restraints"}
    parts = parts or [p for p in (*MOST_PAIRS, "lddt") if needs.get(p, p) in weights.networks]
    if unknown := set(parts) - {*MOST_PAIRS, "lddt"}:
        raise InputError(f"nothing to calibrate is named {unknown.pop()!r}")
    if methods := [part for part in parts if part != "lddt"]:
        calibrator = Calibrator(data, weights, max_length)
        searched = calibrator.searches(
            3 * MOST_PAIRS["ndthreader"], screened="ndthreader" in methods
        )
        fitted = {method: calibrator.fit(method, *searched) for method in methods}
        weights = replace(weights, calibration=weights.calibration | fitted)
    if "lddt" in parts:
        weights = replace(weights, lddt=Calibrator(data, weights, max_length).fit_lddt())
    return weights
