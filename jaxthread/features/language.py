"""Sequences of any length to language-model features."""

import os
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
from jaxtyping import Float

from jaxthread.io.esm_files import read_esm
from jaxthread.nets import esm
from jaxthread.runtime.devices import Replicated, spread
from jaxthread.runtime.padding import batches_by_length, bucket, pad
from jaxthread.values.errors import InputError

TOKENS_PER_BATCH = 512
TOKEN = {symbol: index for index, symbol in enumerate(esm.VOCABULARY)}


@dataclass(frozen=True)
class LanguageConfig:
    """Which language model a set of weights was trained on, and which of its layers they read."""

    repository: str = "facebook/esm2_t30_150M_UR50D"
    layers: tuple[int, ...] = (13, 20, 25, 30)
    width: int = 640


@dataclass(frozen=True)
class TunedConfig:
    layers: int
    """So many top layers come with the weights, and take the place of the publisher's."""


class Embedding(NamedTuple):
    hidden: Float[np.ndarray, "residue layer width"]
    attention: Float[np.ndarray, "residue residue projection"] | None
    """Zero for two residues that share no window."""


class Embedder(Hashable, Protocol):
    @property
    def folder(self) -> Path | None:
        """The model's, if the caller named one."""

    def embed(
        self, sequences: Sequence[str], projection: np.ndarray | None = None
    ) -> Iterator[tuple[int, Embedding]]: ...


def one_hot(sequence: str, size: int) -> Float[np.ndarray, "token vocabulary"]:
    tokens = [TOKEN["<cls>"], *(TOKEN.get(a, TOKEN["X"]) for a in sequence), TOKEN["<eos>"]]
    return pad(np.eye(len(TOKEN), dtype=np.float32)[tokens], size)


def window_starts(length: int) -> list[int]:
    """The fewest evenly spaced windows that cover `length` and overlap by half or more."""
    spare = max(0, length - esm.WINDOW)
    count = -(-spare // (esm.WINDOW // 2)) + 1
    return np.linspace(0, spare, count).round().astype(int).tolist()


def blend(windows: Sequence[Embedding], length: int) -> Embedding:
    """Average overlapping windows, trusting each residue least where it is near a window's end."""
    if len(windows) == 1:
        return windows[0]
    position = np.arange(esm.WINDOW, dtype=np.float32)
    trust = np.minimum(position + 1, esm.WINDOW - position)

    def average(parts: Sequence[np.ndarray], weight: np.ndarray, axes: int) -> np.ndarray:
        total = np.zeros((length,) * axes + parts[0].shape[axes:], np.float32)
        norm = np.zeros((length,) * axes + weight.shape[axes:], np.float32)
        for start, part in zip(window_starts(length), parts, strict=True):
            span = (slice(start, start + esm.WINDOW),) * axes
            total[span] += weight * part
            norm[span] += weight
        return total / np.maximum(norm, 1)

    hidden = average([window.hidden for window in windows], trust[:, None, None], 1)
    maps = [window.attention for window in windows if window.attention is not None]
    return Embedding(hidden, average(maps, np.outer(trust, trust)[..., None], 2) if maps else None)


class LanguageModel:
    """A frozen ESM-2, from the Hugging Face hub or from a folder with the same files."""

    def __init__(
        self,
        config: LanguageConfig,
        folder: Path | None = None,
        tuned: dict[str, Any] | None = None,
    ) -> None:
        self.folder = folder
        if folder is None and (named := os.environ.get("JAXTHREAD_LANGUAGE_MODEL")):
            folder = Path(named)
        sizes, tensors = read_esm(config.repository, folder)
        if sizes.width != config.width or sizes.depth < max(config.layers):
            raise InputError(f"{folder}: the weights need {config.repository}, not this model")
        self.module = esm.Esm2(sizes, config.layers)
        self.replicas = Replicated({"params": esm.parameters(tensors, sizes) | (tuned or {})})
        head = "esm.contact_head.regression"
        self.contact_weight = np.asarray(tensors[f"{head}.weight"]).reshape(
            sizes.depth, sizes.heads
        )
        """The projection that, plus `contact_bias`, gives ESM-2's own contact logits."""
        self.contact_bias = np.asarray(tensors[f"{head}.bias"]).item()

    @property
    def variables(self) -> dict[str, Any]:
        return self.replicas.here()

    def embed(
        self,
        sequences: Sequence[str],
        projection: Float[np.ndarray, "layer head projection"] | None = None,
    ) -> Iterator[tuple[int, Embedding]]:
        """Yield each sequence's index and features, grouped by length and so not in order."""
        sizes = [bucket(min(len(s), esm.WINDOW) + 2, per_octave=8, smallest=32) for s in sequences]

        def run(batch: tuple[int, list[int]]) -> list[tuple[int, Embedding]]:
            size, members = batch
            if len(sequence := sequences[members[0]]) <= esm.WINDOW:
                found = self._run([sequences[i] for i in members], size, projection)
                return list(zip(members, found, strict=True))
            windows = [
                self._run([sequence[start : start + esm.WINDOW]], size, projection)[0]
                for start in window_starts(len(sequence))
            ]
            return [(members[0], blend(windows, len(sequence)))]

        work = batches_by_length(sizes, TOKENS_PER_BATCH)
        for found in spread(run, work, small=max(sizes, default=0) <= TOKENS_PER_BATCH):
            yield from found

    def _run(
        self, sequences: list[str], size: int, projection: np.ndarray | None
    ) -> list[Embedding]:
        lengths = np.array([len(sequence) for sequence in sequences], np.int32)
        tokens = np.stack([one_hot(sequence, size) for sequence in sequences])
        hidden, maps = jax.device_get(
            self.module.apply(self.variables, tokens, lengths, projection)
        )
        return [
            Embedding(hidden[i, :n], None if maps is None else maps[i, :n, :n])
            for i, n in enumerate(lengths)
        ]


class OnDemand:
    """A `LanguageModel` that is neither fetched nor read until a sequence needs it."""

    def __init__(
        self,
        config: LanguageConfig,
        folder: Path | None = None,
        tuned: dict[str, Any] | None = None,
    ) -> None:
        self.folder = folder
        self.model = cache(lambda: LanguageModel(config, folder, tuned))

    def embed(
        self, sequences: Sequence[str], projection: np.ndarray | None = None
    ) -> Iterator[tuple[int, Embedding]]:
        return self.model().embed(sequences, projection) if sequences else iter(())
