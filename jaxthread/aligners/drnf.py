"""Aligning with DRNF: padding, batching and caching around the compiled network."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from cachetools import LRUCache
from jaxtyping import Array

from jaxthread import crf
from jaxthread.alignment import Alignment
from jaxthread.calibration import Outputs
from jaxthread.features.inputs import query_inputs, stack, template_inputs
from jaxthread.features.language import Embedder, Embedding
from jaxthread.io.weights import Weights
from jaxthread.nets.drnf import Drnf, EncodedQuery, EncodedTemplate
from jaxthread.padding import batches, bucket
from jaxthread.progress import tracked
from jaxthread.proteins import Protein, Template

P = TypeVar("P", bound=Protein)

TEMPERATURE = 1.3
"""Training on expected accuracy leaves the marginals too sharp for the best decoding."""
CUT = 0.01
"""MaxAcc leaves out pairs less probable than this."""
CACHE_BYTES = 2**29


class Prepared(NamedTuple, Generic[P]):
    protein: P
    encoding: Any


EncodedPair = tuple[Prepared[Protein], Prepared[Template]]


def padded_size(protein: Protein) -> int:
    """Coarse, since compiling one shape of pair costs as much as aligning hundreds."""
    return bucket(len(protein), per_octave=1 if len(protein) <= 512 else 2, smallest=128)


def pairs_per_batch(shape: tuple[int, int]) -> int:
    cells = 2**16 if jax.default_backend() == "cpu" else 2**20
    return cells // (shape[0] * shape[1])


def content(protein: Protein) -> tuple[Hashable, ...]:
    """Equal for two proteins that encode alike, whatever their names."""
    profile = protein.profile
    return protein.sequence, profile and profile.frequencies.tobytes() + profile.log_odds.tobytes()


def size_in_bytes(encoding: Any) -> int:
    return sum(array.nbytes for array in jax.tree.leaves(encoding))


@partial(jax.jit, static_argnums=(0, 1))
def encode(model: Drnf, method: str, variables: Any, inputs: Any) -> Any:
    encoded = model.apply(variables, jax.tree.map(lambda a: a[None], inputs), method=method)
    if isinstance(encoded, EncodedQuery):
        encoded = encoded._replace(contact_logits=None)
    return jax.tree.map(lambda a: a[0], encoded)


@partial(jax.jit, static_argnums=0)
def decode(
    model: Drnf, variables: Any, query: EncodedQuery, template: EncodedTemplate
) -> tuple[Array, Array, Array]:
    """Each query residue's partner and that pair's marginal (0 if it has none), and relatedness."""
    scored = model.bind(variables).score(query, template)
    scores, options = jax.tree.map(
        lambda a: a / TEMPERATURE if a.dtype.kind == "f" else a, (scored.scores, scored.options)
    )
    marginals = crf.marginals(scores, **options)
    chosen = crf.max_accuracy_path(marginals, CUT).matches * marginals
    return jnp.argmax(chosen, -1), chosen.max(-1), scored.relatedness


class DrnfAligner:
    def __init__(self, weights: Weights, language: Embedder) -> None:
        self.weights, self.language = weights, language
        self.model, self.variables = Drnf(weights.drnf), jax.device_put(weights.variables)
        self.cache: LRUCache[Hashable, Any] = LRUCache(CACHE_BYTES, size_in_bytes)

    def encode_queries(self, queries: Sequence[Protein]) -> list[Prepared[Protein]]:
        keys = [content(query) for query in queries]
        return self._encode(queries, keys, query_inputs, "query", self.weights.projection)

    def encode_templates(self, templates: Sequence[Template]) -> list[Prepared[Template]]:
        keys = [(*content(template), template.alpha_carbons.tobytes()) for template in templates]
        return self._encode(templates, keys, template_inputs, "template", None)

    def _encode(
        self,
        proteins: Sequence[P],
        keys: Sequence[Hashable],
        to_inputs: Callable[[P, Embedding, int], Any],
        side: str,
        projection: np.ndarray | None,
    ) -> list[Prepared[P]]:
        known = {key: self.cache[key] for key in keys if key in self.cache}
        new = list({k: p for k, p in zip(keys, proteins, strict=True) if k not in known}.items())
        embeddings = self.language.embed([protein.sequence for _, protein in new], projection)
        for index, embedding in tracked(embeddings, len(new), f"Encoding each {side}"):
            key, protein = new[index]
            inputs = to_inputs(protein, embedding, padded_size(protein))
            known[key] = jax.device_get(
                encode(self.model, f"encode_{side}", self.variables, inputs)
            )
            if size_in_bytes(known[key]) <= CACHE_BYTES:
                self.cache[key] = known[key]
        return [Prepared(protein, known[key]) for protein, key in zip(proteins, keys, strict=True)]

    def predict(self, encoded_pairs: Sequence[EncodedPair]) -> list[tuple[np.ndarray, Outputs]]:
        """For each pair of proteins, the matched residues and the uncalibrated outputs."""
        shapes = [(padded_size(q.protein), padded_size(t.protein)) for q, t in encoded_pairs]
        work = list(batches(shapes, pairs_per_batch))
        found = {}
        for _, members in tracked(work, len(work), "Aligning"):
            sides = stack([[side.encoding for side in encoded_pairs[i]] for i in members])
            decoded = jax.device_get(decode(self.model, self.variables, *sides))
            for i, partners, marginals, relatedness in zip(members, *decoded, strict=True):
                (rows,) = marginals.nonzero()
                lengths = (len(side.protein) for side in encoded_pairs[i])
                outputs = Outputs(marginals[rows], float(relatedness), *lengths)
                found[i] = np.column_stack([rows, partners[rows]]), outputs
        return [found[i] for i in range(len(encoded_pairs))]

    def align(self, encoded_pairs: Sequence[EncodedPair]) -> list[Alignment]:
        calibration = self.weights.calibration
        return [
            Alignment(
                query.protein,
                template.protein,
                pairs,
                calibration.confidence(outputs),
                calibration.log_odds(outputs),
                calibration.expected_tm(outputs),
            )
            for (query, template), (pairs, outputs) in zip(
                encoded_pairs, self.predict(encoded_pairs), strict=True
            )
        ]
