"""Language-model features on disk: two files a sequence, memory-mapped when read."""

import hashlib
import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from jaxthread.features.language import Embedding, LanguageModel
from jaxthread.io.weights import Weights
from jaxthread.runtime.files import replacing
from jaxthread.values.errors import InputError

CHUNK = 1024

log = logging.getLogger(__name__)


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]


class EmbeddingStore:
    """Folders are named by the model and the projection, so stale features are never read."""

    folder = None
    """As an `Embedder`, it uses the usual language model."""

    def __init__(self, root: Path, weights: Weights) -> None:
        self.config, self.projection, self.tuned = (
            weights.language,
            weights.projection,
            weights.tuned,
        )
        model = f"{self.config.repository} {self.config.layers}"
        model += weights.fingerprint("language") if self.tuned else ""
        self.directory = root / digest(model.encode() + self.projection.tobytes())

    def path(self, sequence: str, kind: str) -> Path:
        return self.directory / f"{digest(sequence.encode())}.{kind}.npy"

    def __contains__(self, sequence: str) -> bool:
        return self.path(sequence, "hidden").exists()

    def __getitem__(self, sequence: str) -> Embedding:
        return Embedding(*(np.load(self.path(sequence, kind), "r") for kind in Embedding._fields))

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

    def fill(self, sequences: Iterable[str]) -> None:
        """Embed those not yet stored, shortest first. A killed run loses one batch."""
        missing = sorted((sequence for sequence in set(sequences) if sequence not in self), key=len)
        if not missing:
            return
        model = LanguageModel(self.config, tuned=self.tuned)
        for start in range(0, len(missing), CHUNK):
            log.info("embedding: %d of %d sequences done", start, len(missing))
            chunk = missing[start : start + CHUNK]
            for index, embedding in model.embed(chunk, self.projection):
                # `hidden` goes last, since it marks the sequence as stored.
                for kind in ("attention", "hidden"):
                    with replacing(self.path(chunk[index], kind)) as scratch:
                        np.save(scratch, getattr(embedding, kind).astype(np.float16))
