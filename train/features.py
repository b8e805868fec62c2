"""How a batch's queries get their features: from frozen networks inside the step, or from disk.

An accelerator runs the language model faster than a host can read what it gives, and so every
query can be a new variant. On a CPU it would take ten times as long as the step.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxthread.features.inputs import DistanceInputs, QueryInputs, SequenceArrays, StructureArrays
from jaxthread.io.locations import language_folder
from jaxthread.io.weights import Weights
from jaxthread.nets.distogram import DistogramNet
from train.dataset import Dataset
from train.embeddings import DistogramStore, EmbeddingStore
from train.hosts import share_out
from train.packing import Packed, unpack
from train.residues import sequence_of
from train.samples import Sample
from train.task import Where


class Query(NamedTuple):
    arrays: SequenceArrays
    stored: Packed | None


class Features:
    def __init__(self, data: Dataset, weights: Weights, where: Where, distances: bool) -> None:
        """With `distances`, queries pass through the distogram network too."""
        self.weights, self.distances, self.on_disk = weights, distances, where == "disk"
        kind = DistogramStore if distances else EmbeddingStore
        self.store = kind(data.store.directory.parent, weights)

    def prepare(self, samples: Iterable[Sample]) -> None:
        if self.on_disk:
            share_out(self.store.fill, (sequence_of(sample.table) for sample in samples))

    def load(self, sample: Sample, size: int) -> Query:
        stored = self.store.packed(sequence_of(sample.table)) if self.on_disk else None
        return Query(sample.arrays(size), stored and stored.padded(size))

    def frozen(self) -> dict[str, Any]:
        """The arrays that `read` needs. Off a CPU, the language model computes in bfloat16."""
        if self.on_disk:
            return {}
        language = self.weights.language_model(language_folder(None))
        if jax.default_backend() != "cpu":
            halved = jax.tree.map(
                lambda a: a.astype(jnp.bfloat16) if a.ndim == 2 else a, language.params
            )
            language = language.replace(params=halved)
        later = {"distogram": self.weights.network("distogram").variables} if self.distances else {}
        return {"language": language, "projection": self.weights.projection, **later}

    def read(self, frozen: dict[str, Any], query: Query) -> Any:
        """`DistanceInputs` or `QueryInputs`, inside the step."""
        arrays = query.arrays
        if query.stored:
            hidden, maps = unpack(query.stored, probabilities=self.distances)
            return (DistanceInputs if self.distances else QueryInputs)(
                arrays.evidence(hidden), maps
            )
        hidden, maps = frozen["language"](arrays.residues, arrays.length, frozen["projection"])
        inputs = QueryInputs(arrays.evidence(hidden), maps)
        if not self.distances:
            return inputs
        network = DistogramNet(self.weights.network("distogram").config)
        return network.bind(frozen["distogram"]).read(inputs)[0]

    def embedded(
        self, frozen: dict[str, Any], template: StructureArrays, stored: Packed | None
    ) -> StructureArrays:
        if stored:
            return template.with_language(unpack(stored, probabilities=False)[0])
        return template.with_language(frozen["language"](template.residues, template.length).hidden)

    def specimen(self, frozen: dict[str, Any], query: Query) -> Any:
        """Zeros in the shape of `read`'s result."""
        shapes = jax.eval_shape(self.read, frozen, query)
        return jax.tree.map(lambda a: np.zeros(a.shape, a.dtype), shapes)
