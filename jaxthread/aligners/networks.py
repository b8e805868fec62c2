"""Padding, batching and caching around a compiled network that scores pairs for the CRF."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from cachetools import LRUCache
from jaxtyping import Array

from jaxthread import crf
from jaxthread.aligners.decoding import Decoder, Decoding, Ends
from jaxthread.features.inputs import stack
from jaxthread.features.language import Embedder, Embedding
from jaxthread.io.weights import Weights
from jaxthread.nets.pairs import Scored, scaled
from jaxthread.runtime import programs
from jaxthread.runtime.devices import Replicated, spread
from jaxthread.runtime.padding import batches, padded_size
from jaxthread.runtime.progress import tracked
from jaxthread.values.alignment import Alignment
from jaxthread.values.calibration import Calibration, Outputs
from jaxthread.values.errors import InputError
from jaxthread.values.proteins import Protein, Template

P = TypeVar("P", bound=Protein)

CUT = 0.01
"""MaxAcc leaves out pairs less probable than this."""
CACHE_BYTES = 2**29
SMALL_CELLS = 640**2


class Prepared(NamedTuple, Generic[P]):
    protein: P
    encoding: Any
    """What the pair network reads."""
    extra: Any = None
    """Whatever else the aligner keeps of the protein."""


EncodedPair = tuple[Prepared[Protein], Prepared[Template]]
Score = Callable[[Any, Any, Any, crf.Options], Scored]
"""From the variables, both encodings and the constraints. Equal ones share their compiled code."""


@dataclass(frozen=True)
class Bound:
    """A `Score` that is a module's method of that name."""

    model: nn.Module

    def __call__(self, variables: Any, *arguments: Any) -> Scored:
        scored: Scored = self.model.bind(variables).score(*arguments)
        return scored


def size_in_bytes(arrays: Any) -> int:
    return sum(array.nbytes for array in jax.tree.leaves(arrays))


def pairs_per_batch(shape: tuple[int, int]) -> int:
    return 1 if jax.default_backend() == "cpu" else 2**20 // (shape[0] * shape[1])


@programs.kept(statics=2)
def apply_to_one(model: nn.Module, method: str, variables: Any, *inputs: Any) -> Any:
    outputs = model.apply(variables, *jax.tree.map(lambda a: a[None], inputs), method=method)
    return jax.tree.map(lambda a: a[0], outputs)


@programs.kept(statics=4)
def decode(
    score: Score,
    temperature: float,
    decoder: Decoder,
    ends: Ends,
    variables: Any,
    sides: Any,
    masks: Any,
) -> tuple[Array, ...]:
    """The arrays of `Outputs.of`. A query residue's partner is -1 if it has none."""
    scored = score(variables, sides[0], sides[1], {**masks, "ends": ends})
    scores, options = scaled(scored.scores, scored.options, 1 / temperature)
    marginals = scored.marginals if temperature == 1 else crf.marginals(scores, **options)
    if decoder == "viterbi":
        path = crf.viterbi(scores, **options)
    else:
        path = crf.max_accuracy_path(marginals, CUT * (ends == "local"), **masks)
    partners = jnp.where(path.matches.any(-1), path.matches.argmax(-1), -1)
    levels = jnp.round(255 * marginals.clip(0, 1)).astype(jnp.uint8)
    return partners, (path.matches * marginals).sum(-1), scored.relatedness, levels


class NetworkAligner:
    """A subclass says how each side is encoded."""

    METHOD: ClassVar[str]
    DECODER: ClassVar[Decoder] = "maxacc"
    READS_DISTANCES: ClassVar[bool] = True
    TEMPERATURE: ClassVar[float] = 1.0
    """Of the marginals that are decoded."""

    def __init__(self, weights: Weights, language: Embedder, score: Score, variables: Any) -> None:
        self.weights, self.language = weights, language
        self.score, self.variables = score, Replicated(variables)
        self.calibration = weights.calibration.get(self.METHOD, Calibration())
        self.cache: LRUCache[Hashable, Any] = LRUCache(CACHE_BYTES, size_in_bytes)

    def query_arrays(self, query: Protein, embedding: Embedding) -> tuple[Any, Any]:
        """`Prepared.encoding` and `Prepared.extra`."""
        raise NotImplementedError

    def template_arrays(self, template: Template, embedding: Embedding) -> tuple[Any, Any]:
        raise NotImplementedError

    def embed(
        self, proteins: Sequence[Sequence[Protein]], projection: np.ndarray | None
    ) -> Iterator[tuple[int, Embedding]]:
        """Once for each group of proteins, which share a sequence."""
        return self.language.embed([group[0].sequence for group in proteins], projection)

    def encode_queries(self, queries: Sequence[Protein]) -> list[Prepared[Protein]]:
        if not self.READS_DISTANCES and any(query.distances for query in queries):
            raise InputError(f"the method {self.METHOD} reads no distances; use ndthreader or admm")
        return self._encode(queries, self.query_arrays, "query", self.weights.projection)

    def encode_templates(
        self, templates: Sequence[Template], kept: Path | None = None
    ) -> list[Prepared[Template]]:
        return self._encode(templates, self.template_arrays, "template", None)

    def _encode(
        self,
        proteins: Sequence[P],
        to_arrays: Callable[[P, Embedding], tuple[Any, Any]],
        side: str,
        projection: np.ndarray | None,
    ) -> list[Prepared[P]]:
        keys = [(side, protein.fingerprint) for protein in proteins]
        known = {key: self.cache[key] for key in keys if key in self.cache}
        waiting: dict[str, dict[tuple[str, str], P]] = {}
        for key, protein in zip(keys, proteins, strict=True):
            if key not in known:
                waiting.setdefault(protein.sequence, {})[key] = protein
        groups = list(waiting.values())
        embeddings = self.embed([list(group.values()) for group in groups], projection)
        for index, embedding in tracked(embeddings, len(groups), f"Encoding each {side}"):
            for new, protein in groups[index].items():
                known[new] = jax.device_get(to_arrays(protein, embedding))
                if size_in_bytes(known[new]) <= CACHE_BYTES:
                    self.cache[new] = known[new]
        return [Prepared(protein, *known[key]) for protein, key in zip(proteins, keys, strict=True)]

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
            static = self.score, self.TEMPERATURE, how.decoder or self.DECODER, how.ends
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
        folders = self.weights.folder, self.language.folder
        return Alignment(
            query,
            template,
            outputs.pairs[kept],
            confidence[kept],
            *estimates,
            folders,
            outputs.probable,
        )
