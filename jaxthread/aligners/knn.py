"""Aligning with ExMachina: nearest-neighbour scores, then Smith-Waterman."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxthread import crf
from jaxthread.aligners.embedding import Embedder
from jaxthread.aligners.encodings import Prepared
from jaxthread.aligners.networks import NetworkAligner
from jaxthread.features.profile import is_deep
from jaxthread.io.weights import Weights
from jaxthread.nets.knn import Cells, KnnConfig, cells_of, neighbour_counts, windows
from jaxthread.nets.language import Embedding
from jaxthread.nets.pairs import Scored, lattice_of
from jaxthread.nets.resnets import residue_mask
from jaxthread.runtime.padding import pad, padded_size
from jaxthread.values.proteins import Protein, Template

GAP_OPEN, GAP_EXTEND = -0.1, -0.0001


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
        scores = jax.lax.map(
            lambda sides: self.shares(cells, *sides), (query.vectors, template.vectors)
        )
        options: crf.Options = {
            **lattice_of(query, template, constraints),
            "transitions": crf.affine_gaps(GAP_OPEN, GAP_EXTEND),
        }
        best = crf.viterbi(scores, **options)
        rows, columns = (
            residue_mask(side.length, side.vectors.shape[1]) for side in (query, template)
        )
        chance = jnp.einsum("bi,bij,bj->b", rows, scores, columns) / (
            query.length * template.length
        )
        matched = best.matches.sum((1, 2))
        surplus = (best.score.clip(0) - chance * matched) / jnp.sqrt(matched + 1)
        return Scored(scores, options, scores, best.matches, 10 * surplus)


def has_whole_profile(protein: Protein) -> bool:
    return (
        protein.profile is not None
        and is_deep(protein.profile)
        and protein.profile.frequencies.any(1).mean() > 0.9
    )


class KnnAligner(NetworkAligner):
    """The language model runs only for a protein that lacks a profile, and predicts it one."""

    METHOD = "knn"
    DECODER = "viterbi"
    READS_DISTANCES = False
    TEMPERATURE = 0.07
    """The scores are shares, not log-odds. This gives marginals for the confidence alone."""

    def __init__(self, weights: Weights, language: Embedder) -> None:
        self.config, self.stored = weights.network("knn")
        super().__init__(
            weights, language, Neighbours(self.config), cells_of(self.stored, self.config)
        )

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
        vectors = pad(windows(log_odds, self.config.window), padded_size(len(query)))
        return Prepared(query, Windows(np.int32(len(query)), vectors))
