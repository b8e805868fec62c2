"""Aligning with ExMachina: nearest-neighbour scores, as log-odds through the CRF."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logit
from jaxtyping import Array, Float, Int

from jaxthread import crf
from jaxthread.aligners.embedding import Embedder
from jaxthread.aligners.encodings import Prepared
from jaxthread.aligners.networks import NetworkAligner
from jaxthread.features.profile import is_deep
from jaxthread.io.weights import Weights
from jaxthread.nets.knn import Cells, KnnConfig, cells_of, neighbour_counts, standardised, windows
from jaxthread.nets.language import Embedding
from jaxthread.nets.pairs import Scored, lattice_of
from jaxthread.runtime.padding import pad, padded_size
from jaxthread.values.proteins import Protein, Template

OFFSET, GAP_OPEN, GAP_EXTEND = -0.2, -3.0, -0.15


class Windows(NamedTuple):
    length: Int[Any, "*batch"]
    vectors: Float[Any, "*batch residue width"]


@dataclass(frozen=True)
class Neighbours:
    config: KnnConfig

    def shares(self, cells: Cells, query: Array, template: Array) -> Float[Array, "query template"]:
        taken, matches = neighbour_counts(cells, query, template, self.config.neighbours)
        return matches / taken.clip(1)

    def __call__(self, cells: Cells, query: Any, template: Any, constraints: crf.Options) -> Scored:
        shares = jax.lax.map(
            lambda sides: self.shares(cells, *sides), (query.vectors, template.vectors)
        )
        scores = logit((shares + 0.01) / 1.02) - logit(cells.labels.mean()) + OFFSET
        options: crf.Options = {
            **lattice_of(query, template, constraints),
            "transitions": crf.affine_gaps(GAP_OPEN, GAP_EXTEND),
        }
        total = crf.log_partition(scores, **options) - jnp.log(query.length * template.length)
        surplus = total / jnp.sqrt(query.length + template.length)
        return Scored(scores, options, scores, crf.marginals(scores, **options), 4 * surplus)


def has_whole_profile(protein: Protein) -> bool:
    return (
        protein.profile is not None
        and is_deep(protein.profile)
        and protein.profile.frequencies.any(1).mean() > 0.9
    )


class KnnAligner(NetworkAligner):
    """The language model runs only for a protein that lacks a profile, and predicts it one."""

    METHOD = "knn"
    READS_DISTANCES = False

    def __init__(self, weights: Weights, language: Embedder) -> None:
        self.config, self.stored = weights.network("knn")
        cells, self.directions = cells_of(self.stored, self.config)
        super().__init__(weights, language, Neighbours(self.config), cells)

    def new_queries(
        self, queries: Sequence[Protein], projection: np.ndarray | None = None
    ) -> Iterator[Prepared[Protein]]:
        yield from (self.prepared_query(q, None) for q in queries if has_whole_profile(q))
        yield from super().new_queries([q for q in queries if not has_whole_profile(q)], None)

    def encode_templates(
        self, templates: Sequence[Template], kept: Path | None = None
    ) -> list[Prepared[Template]]:
        """As queries are: it reads no structure."""
        found: Any = self.encode_queries(templates)
        return list(found)

    def prepared_query(self, query: Protein, embedding: Embedding | None) -> Prepared[Protein]:
        if query.profile and has_whole_profile(query):
            log_odds = query.profile.log_odds
        else:
            assert embedding
            hidden = embedding.hidden.reshape(len(query), -1)
            log_odds = hidden @ self.stored["from_language"] + self.stored["offset"]
        vectors = windows(standardised(log_odds), self.config.window) @ self.directions
        return Prepared(query, Windows(np.int32(len(query)), pad(vectors, padded_size(len(query)))))
