"""Aligning as the paper does: DRNF, then ADMM and the refiner in turn."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from jaxthread import crf
from jaxthread.aligners.drnf import DrnfAligner
from jaxthread.aligners.embedding import Embedder
from jaxthread.aligners.encodings import Prepared
from jaxthread.aligners.ndthreader import NdthreaderAligner
from jaxthread.aligners.networks import NetworkAligner
from jaxthread.aligners.potential import Objective, admm, dfire, distance_bins, four_starts
from jaxthread.io.weights import Weights
from jaxthread.nets.contacts import BETA
from jaxthread.nets.drnf import Drnf
from jaxthread.nets.language import Embedding
from jaxthread.nets.ndthreader import Aligned, Ndthreader, shells_of
from jaxthread.nets.pairs import Scored, lattice_of
from jaxthread.values.proteins import Protein, Template

SINGLETON_WEIGHT = 12.0
"""Chosen on the validation pairs."""


@dataclass(frozen=True)
class Alternation:
    """A side's encoding is DRNF's and the refiner's, and for a query its distogram."""

    drnf: Drnf
    refiner: Ndthreader
    weight: float = SINGLETON_WEIGHT

    def first_alignment(
        self, variables: Any, query: Any, template: Any, constraints: crf.Options
    ) -> tuple[Objective, Array]:
        scored = self.drnf.bind(variables["drnf"]).score(query[0], template[0], constraints)
        potential = dfire(query[2].astype(jnp.float32)) / self.weight
        bins = distance_bins(template[1].atoms[:, :, BETA])
        objective = Objective(scored.scores, scored.options, potential, bins)
        return objective, admm(objective, four_starts(scored.scores, scored.options)).matches

    def __call__(
        self, variables: Any, query: Any, template: Any, constraints: crf.Options
    ) -> Scored:
        def refined(matches: Array) -> Scored:
            lattice = lattice_of(query[1].chain, template[1].chain, constraints)
            refiner = self.refiner.bind(variables["ndthreader"])
            aligned = Aligned.of(
                matches, query[1], shells_of(template[1], self.refiner.config.shells)
            )
            scored: Scored = refiner.refine(query[1], template[1], aligned, lattice)
            return scored

        objective, matches = self.first_alignment(variables, query, template, constraints)
        scored = refined(matches)
        start = crf.viterbi(scored.scores, **scored.options).matches
        return refined(admm(objective, start[None]).matches)


class AdmmAligner(NetworkAligner):
    METHOD = "admm"

    def __init__(self, weights: Weights, language: Embedder) -> None:
        self.first, self.second = (
            DrnfAligner(weights, language),
            NdthreaderAligner(weights, language),
        )
        variables = {name: weights.network(name).variables for name in ("drnf", "ndthreader")}
        super().__init__(
            weights, language, Alternation(self.first.model, self.second.model), variables
        )

    def prepared_query(self, query: Protein, embedding: Embedding) -> Prepared[Protein]:
        first, second = (s.prepared_query(query, embedding) for s in (self.first, self.second))
        assert second.distances
        return Prepared(query, (first.encoding, second.encoding, second.distances.distogram))

    def templates_need_language(self) -> bool:
        return self.first.templates_need_language() or self.second.templates_need_language()

    def prepared_template(
        self, template: Template, embedding: Embedding | None = None
    ) -> Prepared[Template]:
        both = (s.prepared_template(template, embedding) for s in (self.first, self.second))
        return Prepared(template, tuple(prepared.encoding for prepared in both))
