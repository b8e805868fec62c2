"""Predicted distograms on disk, for the networks that learn from them."""

import logging
from collections.abc import Iterable

import numpy as np
from jaxtyping import Float, UInt8

from jaxthread.aligners.networks import apply_to_one
from jaxthread.features.inputs import DistanceInputs, evidence, query_inputs
from jaxthread.io.weights import Weights
from jaxthread.nets.distogram import DistogramNet
from jaxthread.runtime.devices import Replicated, spread
from jaxthread.runtime.files import replacing
from jaxthread.runtime.padding import pad
from jaxthread.values.proteins import Protein
from train.batches import size_for
from train.embeddings import EmbeddingStore, digest

log = logging.getLogger(__name__)


def to_levels(probabilities: Float[np.ndarray, "*shape"]) -> UInt8[np.ndarray, "*shape"]:
    """A byte for each probability. The square root keeps small ones apart."""
    return (probabilities.astype("float32") ** 0.5 * 255 + 0.5).astype("uint8")


def from_levels(inputs: DistanceInputs) -> DistanceInputs:
    return inputs._replace(distogram=(inputs.distogram.astype("float32") / 255) ** 2)


class DistogramStore:
    """Predictions from the sequence alone, in a folder that is named by the network."""

    def __init__(self, embeddings: EmbeddingStore, weights: Weights) -> None:
        self.embeddings, self.network = embeddings, weights.network("distogram")
        self.folder = embeddings.directory / f"distograms-{weights.fingerprint('distogram')}"

    def fill(self, sequences: Iterable[str]) -> None:
        model, variables = DistogramNet(self.network.config), Replicated(self.network.variables)

        def predict(sequence: str) -> None:
            protein, length = Protein(name="", sequence=sequence), len(sequence)
            inputs = query_inputs(protein, self.embeddings[sequence], size_for(length))
            shares = np.asarray(apply_to_one(model, "predict", variables.here(), inputs))
            with replacing(self.folder / self.name(sequence)) as scratch:
                np.save(scratch, to_levels(shares[:length, :length]))

        if missing := [s for s in set(sequences) if not (self.folder / self.name(s)).exists()]:
            log.info("predicting %d distograms", len(missing))
            list(spread(predict, missing))

    @staticmethod
    def name(sequence: str) -> str:
        return f"{digest(sequence.encode())}.npy"

    def inputs(self, protein: Protein, size: int) -> DistanceInputs:
        """With the distogram as bytes, which `from_levels` undoes on the device."""
        levels = np.load(self.folder / self.name(protein.sequence), "r")
        hidden = self.embeddings[protein.sequence].hidden
        return DistanceInputs(evidence(protein, hidden, size), pad(levels, size, 2))
