"""Sequences to language-model features, in batches and on every device."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Protocol

import jax
import numpy as np

from jaxthread.features.residues import one_hot
from jaxthread.io.weights import Weights
from jaxthread.nets.language import WINDOW, Embedding, LanguageModel
from jaxthread.runtime.devices import Replicated, spread
from jaxthread.runtime.padding import FINE_SIZES, batches_by_length, pad, padded_size

TOKENS_PER_BATCH = 512
END_TOKENS = 2


class Embedder(Hashable, Protocol):
    @property
    def folder(self) -> Path | None:
        """The model's, if the caller named one."""

    def embed(
        self, sequences: Sequence[str], projection: np.ndarray | None = None
    ) -> Iterator[tuple[int, Embedding]]: ...


class BatchedLanguageModel:
    """That of `weights`. It is neither fetched nor read until a sequence needs it."""

    def __init__(self, weights: Weights, folder: Path | None = None) -> None:
        self.weights, self.folder = weights, folder

    @cached_property
    def model(self) -> Replicated[LanguageModel]:
        return Replicated(self.weights.language_model(self.folder))

    def embed(
        self, sequences: Sequence[str], projection: np.ndarray | None = None
    ) -> Iterator[tuple[int, Embedding]]:
        """Yield each sequence's index and features, grouped by length and so not in order."""
        if not sequences:
            return
        model = self.model
        # A longer sequence's windows follow its length, so it is not padded.
        sizes = [
            n if n > WINDOW else padded_size(n + END_TOKENS, FINE_SIZES) - END_TOKENS
            for n in map(len, sequences)
        ]

        def run(batch: tuple[int, list[int]]) -> list[tuple[int, Embedding]]:
            size, members = batch
            lengths = np.array([len(sequences[i]) for i in members], np.int32)
            residues = np.stack([pad(one_hot(sequences[i]), size) for i in members])
            hidden, maps = jax.device_get(model.here()(residues, lengths, projection))
            return [
                (i, Embedding(hidden[k, :n], None if maps is None else maps[k, :n, :n]))
                for k, (i, n) in enumerate(zip(members, lengths, strict=True))
            ]

        work = batches_by_length(sizes, TOKENS_PER_BATCH)
        for found in spread(run, work, small=max(sizes) <= TOKENS_PER_BATCH):
            yield from found
