"""Features on disk, one small file a sequence."""

import hashlib
import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import jax
import numpy as np
import safetensors.numpy
from cachetools import LRUCache

from jaxthread.aligners.admm import AdmmAligner
from jaxthread.aligners.embedding import BatchedLanguageModel
from jaxthread.aligners.encodings import size_in_bytes
from jaxthread.aligners.loading import ndthreader_of, new_aligner
from jaxthread.aligners.ndthreader import DistogramPredictor
from jaxthread.aligners.networks import NetworkAligner
from jaxthread.features.inputs import QueryInputs, query_inputs
from jaxthread.io.locations import language_folder
from jaxthread.io.weights import Weights
from jaxthread.nets.distogram import Predicted
from jaxthread.nets.language import Embedding
from jaxthread.runtime.files import replacing
from jaxthread.runtime.padding import pad, padded_size
from jaxthread.values.errors import InputError
from jaxthread.values.proteins import Protein
from train.packing import Packed, pack, unpack

CHUNK = 1024
ENCODING_BYTES = 2**31
"""Calibration and the benchmarks meet each template many times, so they keep more of them."""
QUIET = 64
"""So few sequences take too little time to be worth a message."""

log = logging.getLogger(__name__)


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]


class EmbeddingStore:
    """Folders are named by the model and the projection, so stale features are never read."""

    def __init__(self, root: Path, weights: Weights) -> None:
        self.config, self.projection = weights.language, weights.projection
        self.folder = language_folder(None)
        """The language model's, as an `Embedder`."""
        self.language = BatchedLanguageModel(weights, self.folder)
        model = f"{self.config.repository} {self.config.layers}{self.folder or ''}"
        model += weights.fingerprint("language") if weights.tuned else ""
        self.directory = root / digest(model.encode() + self.projection.tobytes())

    def path(self, sequence: str) -> Path:
        return self.directory / f"{digest(sequence.encode())}.safetensors"

    def packed(self, sequence: str) -> Packed:
        return Packed(**safetensors.numpy.load_file(self.path(sequence)))

    def __getitem__(self, sequence: str) -> Embedding:
        return Embedding(*unpack(self.packed(sequence), probabilities=False))

    def embed(
        self, sequences: Sequence[str], projection: np.ndarray | None = None
    ) -> Iterator[tuple[int, Embedding]]:
        """Stand in for the language model of weights that were trained on this store."""
        if projection is not None and not np.array_equal(projection, self.projection):
            raise InputError(
                f"{self.directory}: these features are not the ones that the weights read"
            )
        self.fill(sequences)
        return enumerate(self[sequence] for sequence in sequences)

    def make(self, sequences: Sequence[str]) -> Iterator[tuple[int, Packed]]:
        for index, (hidden, attention) in self.language.embed(sequences, self.projection):
            assert attention is not None
            yield index, pack(hidden, attention, probabilities=False)

    def fill(self, sequences: Iterable[str]) -> None:
        """Make those not yet stored, shortest first. A killed run loses one batch."""
        missing = sorted((s for s in set(sequences) if not self.path(s).exists()), key=len)
        for start in range(0, len(missing), CHUNK):
            if len(missing) > QUIET:
                log.info("making features: %d of %d sequences done", start, len(missing))
            chunk = missing[start : start + CHUNK]
            for index, packed in self.make(chunk):
                with replacing(self.path(chunk[index])) as scratch:
                    arrays = jax.tree.map(np.ascontiguousarray, packed._asdict())
                    held = {name: a for name, a in arrays.items() if a is not None}
                    scratch.write_bytes(safetensors.numpy.save(held))


class DistogramStore(EmbeddingStore):
    """With the distogram, predicted from the sequence alone, in the attention's place."""

    def __init__(self, root: Path, weights: Weights) -> None:
        super().__init__(root, weights)
        self.embeddings, self.predict = EmbeddingStore(root, weights), DistogramPredictor(weights)
        self.directory /= f"distograms-{weights.fingerprint('distogram')}"

    def make(self, sequences: Sequence[str]) -> Iterator[tuple[int, Packed]]:
        """It uses embeddings that are stored, and stores none."""
        stored = {i for i, s in enumerate(sequences) if self.embeddings.path(s).exists()}
        rest = [i for i in range(len(sequences)) if i not in stored]
        made = self.language.embed([sequences[i] for i in rest], self.projection)
        for index, embedding in chain(
            ((i, self.embeddings[sequences[i]]) for i in stored), ((rest[k], e) for k, e in made)
        ):
            protein = Protein(name="", sequence=sequences[index])
            inputs = query_inputs(protein, embedding, padded_size(len(protein)))
            distogram, disorder = jax.device_get(self.predict(protein, inputs))
            packed = pack(embedding.hidden, distogram, probabilities=True)
            yield index, packed._replace(disorder=disorder)


class StoredDistograms(DistogramPredictor):
    """Each bare sequence's is predicted once, for every later process too."""

    def __init__(self, root: Path, weights: Weights) -> None:
        super().__init__(weights)
        self.store = DistogramStore(root, weights)

    def __call__(self, query: Protein, inputs: QueryInputs) -> Predicted:
        if query.arrays():
            return super().__call__(query, inputs)
        self.store.fill([query.sequence])
        packed = self.store.packed(query.sequence)
        _, distogram = unpack(packed, probabilities=True)
        return Predicted(pad(distogram, len(inputs.attention), 2), packed.disorder)


def stored_aligner(method: str, weights: Weights, store: EmbeddingStore) -> NetworkAligner:
    """One that keeps its queries' features and distograms on disk."""
    aligner = new_aligner(method, weights, store)
    aligner.encodings.kept = LRUCache(ENCODING_BYTES, size_in_bytes)
    if "ndthreader" in weights.networks:
        reader = ndthreader_of(aligner)
        if not isinstance(reader.distogram, StoredDistograms):
            reader.distogram = StoredDistograms(store.directory.parent, weights)
        if isinstance(aligner, AdmmAligner):
            aligner.second.distogram = reader.distogram
    return aligner
