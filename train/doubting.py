"""Fitting a model's predicted lDDT and PAE to the errors of models of held-out proteins."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxthread.aligners.loading import ndthreader_of
from jaxthread.aligners.pairing import align_proteins
from jaxthread.io.weights import Weights
from jaxthread.modelling import doubt
from jaxthread.modelling.builder import Body, Builder
from jaxthread.modelling.measures import aligned_errors, lddt
from jaxthread.values.proteins import Template
from train.embeddings import stored_aligner
from train.logistic import logistic
from train.template_sets import swap_an_end
from train.trials import Trial, Trials

MODELS = {
    "remote": 24,
    "several": 12,
    "chain": 18,
    "joined": 6,
    "own": 4,
    "swapped": 8,
    "wrong": 10,
}
LONGEST_PLAIN = 256
PAIRS_PER_RESIDUE = 8
FEWEST_RESOLVED = 10

log = logging.getLogger(__name__)


class Measured(NamedTuple):
    body: Body
    trace: np.ndarray
    resolved: np.ndarray
    native: np.ndarray


def to_model(trials: Trials, effort: float) -> list[tuple[Trial, list[Template]]]:
    rng, templates = np.random.default_rng(0), trials.templates
    paired = [t for t in trials.all if t.pairs]
    plain = [t for t in paired if len(t.query) <= LONGEST_PLAIN and trials.is_remote(t, t.pairs[0])]

    def named(*names: str) -> list[Template]:
        return [templates[trials.numbers[name]] for name in names]

    def closest(trial: Trial) -> list[Template]:
        others = [pair for pair in trial.pairs if pair.template != trial.name] or trial.pairs
        return named(max(others, key=lambda pair: pair.tm).template)

    def swapped(template: Template) -> list[Template]:
        swap_an_end((trace := template.alpha_carbons.copy())[:, None], rng)
        return [replace(template, alpha_carbons=trace, atoms=None)]

    kinds = {
        "remote": [(t, named(t.pairs[0].template)) for t in plain[::-1]],
        "several": [(t, named(*(p.template for p in t.pairs[:4]))) for t in plain if t.pairs[2:]],
        # A chain's partners include its close homologs.
        "chain": [(t, closest(t)) for t in paired if t.kind == "chain"],
        "joined": [(t, closest(t)) for t in paired if t.kind == "joined"],
        "own": [(t, named(t.name)) for t in plain],
        "swapped": [(t, swapped(*closest(t))) for t in plain[1::2]],
        "wrong": [
            (t, [templates[rng.choice(np.flatnonzero(~trials.shares_fold(t)))]])
            for t in plain[::-2]
        ],
    }
    return [job for k, jobs in kinds.items() for job in jobs[: max(1, round(effort * MODELS[k]))]]


def measured_bodies(trials: Trials, weights: Weights, effort: float) -> Iterator[Measured]:
    reader = ndthreader_of(stored_aligner("ndthreader", weights, trials.data.store))
    builder, jobs = Builder(reader), to_model(trials, effort)
    log.info("calibrating the predicted lDDT and PAE on %d models", len(jobs))
    for trial, templates in jobs:
        alignments = align_proteins(reader, [trial.query] * len(templates), templates)
        model, bodies = builder.backbone(sorted(alignments, key=lambda a: -a.score), seed=0)
        for body in bodies:
            sources = trial.sources[body.residues]
            if (resolved := sources >= 0).sum() >= FEWEST_RESOLVED:
                native = trials.domains[trial.name].protein.alpha_carbons[sources[resolved]]
                yield Measured(body, model.alpha_carbons[body.residues], resolved, native)


def with_doubts(trials: Trials, weights: Weights, effort: float) -> Weights:
    found, rng = list(measured_bodies(trials, weights, effort)), np.random.default_rng(0)
    features = [one.body.lddt_features(one.trace) for one in found]
    rows = np.vstack([each[one.resolved] for one, each in zip(found, features, strict=True)])
    true = np.concatenate([lddt(one.trace[one.resolved], one.native) for one in found])
    fit, pairs, errors = logistic(rows, true, np.ones(len(true))), [], []
    for (body, trace, resolved, native), each in zip(found, features, strict=True):
        i, j = rng.integers(len(native), size=(2, PAIRS_PER_RESIDUE * len(native)))
        maps = doubt.error_features(trace, body.restraints, doubt.predicted_lddt(each, fit))
        places = np.flatnonzero(resolved)
        pairs.append(np.stack([m[places[i], places[j]] for m in np.broadcast_arrays(*maps)], 1))
        errors.append(aligned_errors(trace[resolved], native)[i, j] / doubt.LARGEST_ERROR)
    shares = np.concatenate(errors).clip(max=1)
    return replace(weights, lddt=fit, pae=logistic(np.vstack(pairs), shares, np.ones(len(shares))))
