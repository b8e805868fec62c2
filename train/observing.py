"""Running the aligners and the screen on calibration's trials, one query at a time."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxthread.aligners.encodings import Prepared
from jaxthread.aligners.loading import screen_of
from jaxthread.io.weights import Weights
from jaxthread.library.ranking import SHORTLIST
from jaxthread.modelling.measures import alignment_tm
from jaxthread.runtime.devices import spread
from jaxthread.values.calibration import Outputs, fold_features, pair_features
from jaxthread.values.proteins import MAX_LENGTH
from train.embeddings import stored_aligner
from train.tables import is_right
from train.trials import Trial, Trials


class Share(NamedTuple):
    """Of the trials, for one method. The slow ones take fewer and shorter."""

    every: int = 1
    longest: int = MAX_LENGTH


SHARES = {
    "ndthreader": Share(),
    "screen": Share(),
    "drnf": Share(2, 256),
    "admm": Share(4, 160),
    "knn": Share(6, 160),
}
FIRST_FALSE_HITS = 3

log = logging.getLogger(__name__)


class Searched(NamedTuple):
    """One query against every template, of which a sample was aligned."""

    trial: Trial
    related: Bool[np.ndarray, " template"]
    relatedness: Float[np.ndarray, " template"]
    """The screen's."""
    aligned: Int[np.ndarray, " sample"]
    stands_for: Float[np.ndarray, " sample"]
    features: Float[np.ndarray, "sample feature"]

    def shortlisted(self) -> Bool[np.ndarray, " template"]:
        return ranks(self.relatedness) < SHORTLIST


@dataclass
class Observed:
    """All that one method's calibration is fitted on."""

    pairs: list[tuple[np.ndarray, np.ndarray, float]] = field(default_factory=list)
    """For each alignment with a reference: its pairs' features, which are right, and a weight."""
    closeness: list[tuple[np.ndarray, float]] = field(default_factory=list)
    """Its pairs' features, and what each adds on average to the TM-score times the length."""
    searches: list[Searched] = field(default_factory=list)


def ranks(values: np.ndarray) -> np.ndarray:
    return np.argsort(np.argsort(-values, kind="stable"))


def chances(relatedness: np.ndarray, related: np.ndarray, whole_shortlist: bool) -> np.ndarray:
    """That each template is aligned: high for the screen's best, and for its first false hits."""
    rank = ranks(relatedness)
    found = np.where(rank < SHORTLIST, 1 if whole_shortlist else 1.2 / (rank + 1), 0.4 / (rank + 1))
    missed = related & (rank >= SHORTLIST)
    found[missed] = 1 / max(1, missed.sum())
    found[ranks(np.where(related, -np.inf, relatedness)) < FIRST_FALSE_HITS] = 1
    return found.clip(max=1)


class Observer:
    def __init__(self, trials: Trials, weights: Weights, methods: Sequence[str]) -> None:
        self.trials, store = trials, trials.data.store
        self.aligners = {m: stored_aligner(m, weights, store) for m in methods if m != "screen"}
        self.screen = screen_of(next(iter(self.aligners.values())))
        if self.screen:
            self.vectors = [s.vectors for s in spread(self.screen.summarise, trials.templates)]
            self.aligners |= {"screen": self.screen} if "screen" in methods else {}
        self.observed = {method: Observed() for method in methods}
        self.lengths = np.array(list(map(len, trials.templates)))

    def run(self) -> dict[str, Observed]:
        work = []
        for number, trial in enumerate(self.trials.all):
            shares = ((method, SHARES[method]) for method in self.aligners)
            length = len(trial.query)
            if methods := [m for m, s in shares if number % s.every == 0 and length <= s.longest]:
                work.append((number, trial, methods))
        self.trials.data.store.fill(trial.query.sequence for _, trial, _ in work)
        for done, (number, trial, methods) in enumerate(work):
            if done % 20 == 0:
                log.info("calibrating: %d of %d queries done", done, len(work))
            rng = np.random.default_rng(number)
            relatedness = None if trial.kind == "paired" else self.relatedness(trial, rng)
            for method in methods:
                self.observe(method, trial, relatedness, np.random.default_rng([1, number]))
        return self.observed

    def relatedness(self, trial: Trial, rng: np.random.Generator) -> np.ndarray:
        if not self.screen:
            return rng.random(len(self.lengths))
        (query,) = self.screen.encode_queries([trial.query])
        return self.screen.relatedness(query.encoding.vectors[: len(trial.query)], self.vectors)

    def outputs(self, method: str, trial: Trial, chosen: Sequence[int]) -> list[Outputs]:
        aligner, query = self.aligners[method], trial.query
        templates = [self.trials.templates[i] for i in chosen]
        if method == "knn":  # which is meant for profiles
            templates = [self.trials.domains[t.name].protein for t in templates]
            if (own := self.trials.domains[trial.name].protein).sequence == query.sequence:
                query = replace(query, profile=own.profile)
        encoded: list[Prepared]
        if self.screen and method == "screen":
            both = zip(templates, chosen, strict=True)
            encoded = [self.screen.prepared(template, self.vectors[i]) for template, i in both]
        else:
            encoded = aligner.encode_templates(templates)
        (ready,) = aligner.encode_queries([query])
        return aligner.predict([(ready, template) for template in encoded])

    def observe(
        self, method: str, trial: Trial, relatedness: np.ndarray | None, rng: np.random.Generator
    ) -> None:
        trials, observed = self.trials, self.observed[method]
        fits = self.lengths <= SHARES[method].longest
        pairs = {trials.numbers[pair.template]: pair for pair in trial.pairs}
        pairs = {i: pair for i, pair in pairs.items() if fits[i]}
        related, chance = trials.shares_fold(trial), np.zeros(len(fits))
        if relatedness is not None:
            chance = chances(
                relatedness, related, method == "ndthreader" and trial.kind == "ranked"
            )
            chance[trials.numbers[trial.name]] = 1
        aligned = np.flatnonzero((rng.random(len(fits)) < chance) & fits)
        scored = [*pairs, *rng.permutation(aligned)[:3].tolist()]
        # The screen ranks before it aligns.
        chosen = list(dict.fromkeys([*scored, *(aligned.tolist() if method != "screen" else ())]))
        if not chosen:
            return
        outputs = dict(zip(chosen, self.outputs(method, trial, chosen), strict=True))

        for i, pair in pairs.items():
            right = is_right(trial.in_structure(outputs[i].pairs), pair.matches())
            observed.pairs.append((pair_features(outputs[i]), right, trials.weight(trial, pair)))
        if trial.kind not in ("joined", "decoy"):
            observed.closeness += [
                (pair_features(outputs[i]), self.closeness(trial, i, outputs[i].pairs))
                for i in scored
                if len(outputs[i].pairs)
            ]
        if relatedness is not None and method != "screen" and len(aligned):
            features = np.array([fold_features(outputs[i]) for i in aligned])
            observed.searches.append(
                Searched(trial, related, relatedness, aligned, 1 / chance[aligned], features)
            )

    def closeness(self, trial: Trial, template: int, pairs: np.ndarray) -> float:
        native, placed = self.trials.domains[trial.name].protein, trial.in_structure(pairs)
        placed = placed[placed[:, 0] >= 0]
        tm = alignment_tm(placed, native, self.trials.templates[template]) if len(placed) else 0
        return tm * len(native) / len(pairs)
