"""An aligner around a network: proteins are encoded once, and pairs are scored in batches."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import starmap
from pathlib import Path
from typing import Any, ClassVar

import flax.linen as nn
import jax
import numpy as np

from jaxthread.aligners.compiled import Score, apply_to_one, decode
from jaxthread.aligners.decoding import Decoding
from jaxthread.aligners.embedding import Embedder
from jaxthread.aligners.encodings import EncodedPair, Encodings, P, Prepared
from jaxthread.features.inputs import stack, structure_arrays
from jaxthread.io.weights import Weights
from jaxthread.nets.language import Embedding
from jaxthread.runtime.devices import Replicated, spread
from jaxthread.runtime.padding import batches, pad, padded_size
from jaxthread.runtime.progress import tracked
from jaxthread.values.alignment import Alignment
from jaxthread.values.calibration import Calibration, Outputs
from jaxthread.values.errors import InputError
from jaxthread.values.proteins import Protein, Template

SMALL_CELLS = 640**2
SMALL_TEMPLATE = 1536


def pairs_per_batch(shape: tuple[int, int]) -> int:
    return 1 if jax.default_backend() == "cpu" else 2**20 // (shape[0] * shape[1])


class NetworkAligner:
    """A subclass says how a query is encoded."""

    METHOD: ClassVar[str]
    READS_DISTANCES: ClassVar[bool] = True
    TEMPERATURE: ClassVar[float] = 1.0
    """Of the marginals that are decoded."""
    model: nn.Module

    def __init__(self, weights: Weights, language: Embedder, score: Score, variables: Any) -> None:
        self.weights, self.language = weights, language
        self.score, self.variables = score, Replicated(variables)
        self.calibration = weights.calibration.get(self.METHOD, Calibration())
        self.encodings = Encodings()

    def prepared_query(self, query: Protein, embedding: Embedding) -> Prepared[Protein]:
        raise NotImplementedError

    def templates_need_language(self) -> bool:
        return bool(self.weights.network(self.METHOD).config.template_language)

    def prepared_template(
        self, template: Template, embedding: Embedding | None = None
    ) -> Prepared[Template]:
        arrays = structure_arrays(template, size := padded_size(len(template)))
        if embedding and self.templates_need_language():
            arrays = arrays.with_language(pad(embedding.hidden, size))
        encoding = apply_to_one(self.model, "encode_template", self.variables.here(), arrays)
        return Prepared(template, jax.device_get(encoding))

    def embedded(
        self, proteins: Sequence[P], projection: np.ndarray | None = None
    ) -> Iterator[tuple[P, Embedding]]:
        """Those that share a sequence pass through the language model once."""
        groups = defaultdict(list)
        for protein in proteins:
            groups[protein.sequence].append(protein)
        sequences = list(groups)
        for index, embedding in self.language.embed(sequences, projection):
            yield from ((protein, embedding) for protein in groups[sequences[index]])

    def new_queries(
        self, queries: Sequence[Protein], projection: np.ndarray | None
    ) -> Iterator[Prepared[Protein]]:
        return starmap(self.prepared_query, self.embedded(queries, projection))

    def new_templates(self, templates: Sequence[Template]) -> Iterator[Prepared[Template]]:
        if self.templates_need_language():
            return starmap(self.prepared_template, self.embedded(templates))
        small = all(len(template) <= SMALL_TEMPLATE for template in templates)
        return spread(self.prepared_template, templates, small)

    def encode_queries(self, queries: Sequence[Protein]) -> list[Prepared[Protein]]:
        if not self.READS_DISTANCES and any(query.distances for query in queries):
            raise InputError(f"the method {self.METHOD} reads no distances; use ndthreader or admm")
        projection = self.weights.projection
        return self.encodings.of("query", queries, lambda new: self.new_queries(new, projection))

    def encode_templates(
        self, templates: Sequence[Template], kept: Path | None = None
    ) -> list[Prepared[Template]]:
        """`kept` is a folder in which the aligner may keep encodings between runs."""
        return self.encodings.of("template", templates, self.new_templates)

    def predict(
        self, encoded_pairs: Sequence[EncodedPair], decoding: Decoding | None = None
    ) -> list[Outputs]:
        """For each pair of proteins, the matched residues and the uncalibrated outputs."""
        how = decoding or Decoding()
        shapes = [
            (padded_size(len(q.protein)), padded_size(len(t.protein))) for q, t in encoded_pairs
        ]

        def run(batch: tuple[tuple[int, int], list[int]]) -> list[tuple[int, Outputs]]:
            shape, members = batch
            sides = stack([[side.encoding for side in encoded_pairs[i]] for i in members])
            static = self.score, self.TEMPERATURE, how.decoder or "maxacc", how.ends
            masks = stack([how.masks(encoded_pairs[i][1].protein, shape) for i in members])
            decoded = decode(*static, self.variables.here(), sides, masks)
            return [
                (i, Outputs.of(*(side.protein for side in encoded_pairs[i]), *arrays))
                for i, *arrays in zip(members, *jax.device_get(decoded), strict=True)
            ]

        work = list(batches(shapes, pairs_per_batch))
        small = all(rows * columns <= SMALL_CELLS for rows, columns in shapes)
        done = tracked(spread(run, work, small), len(work), "Aligning")
        found = dict(item for batch in done for item in batch)
        return [found[i] for i in range(len(encoded_pairs))]

    def align(
        self, encoded_pairs: Sequence[EncodedPair], decoding: Decoding | None = None
    ) -> list[Alignment]:
        how = decoding or Decoding()
        found = self.predict(encoded_pairs, how)
        return [
            self.calibrated(q.protein, t.protein, o, how)
            for (q, t), o in zip(encoded_pairs, found, strict=True)
        ]

    def calibrated(
        self, query: Protein, template: Template, outputs: Outputs, how: Decoding
    ) -> Alignment:
        confidence, closeness = self.calibration.of_pairs(outputs)
        if len(how.anchors):
            confidence[np.isin(outputs.pairs[:, 0], how.anchor_pairs[:, 0])] = 1
        kept = confidence >= how.cut
        estimates = self.calibration.log_odds(outputs), float(closeness[kept].sum() / len(query))
        made_by = self.weights.folder or self.weights, self.language.folder
        return Alignment(
            query,
            template,
            outputs.pairs[kept],
            confidence[kept],
            *estimates,
            made_by,
            outputs.probable,
        )
