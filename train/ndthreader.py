"""Training NDThreader end to end, on predicted distograms and now and then on true ones."""

from typing import Any

import numpy as np

from jaxthread.features.geometry import alpha_and_beta
from jaxthread.features.inputs import DistanceInputs
from jaxthread.io.weights import Network, Weights
from jaxthread.nets.contacts import BETA
from jaxthread.nets.encoders import Encoders
from jaxthread.nets.ndthreader import Ndthreader, NdthreaderConfig
from jaxthread.values.distances import BINS, Distogram
from jaxthread.values.proteins import Template
from train.aligning import AlignerTask
from train.batches import Example
from train.dataset import Dataset
from train.distograms import DistogramStore, from_levels, to_levels
from train.hosts import share_out
from train.task import Variables

WITH_OWN_DISTANCES = 0.1
"""The share of queries that come with nearly true distances, as a user's may."""


class DistanceTask(AlignerTask):
    """For a network whose queries come with the distograms that `weights` predict."""

    def __init__(
        self, data: Dataset, model: Encoders, max_length: int, weights: Weights, start: Network
    ) -> None:
        self.distograms = DistogramStore(data.store, weights)
        super().__init__(data, model, max_length, start)

    def prepare(self, sequences: set[str]) -> None:
        share_out(self.distograms.fill, sequences)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"distograms": self.distograms.folder.name}

    def query(
        self, protein: Template, size: int, rng: np.random.Generator | None
    ) -> DistanceInputs:
        inputs = self.distograms.inputs(protein, size)
        if rng and rng.random() < WITH_OWN_DISTANCES:
            error = rng.uniform(0, 1)
            betas = alpha_and_beta(protein.alpha_carbons)[:, BETA]
            betas += rng.normal(0, error, betas.shape)
            known = Distogram.of_points(betas, 0.4 + error / 2).probabilities
            inputs.distogram[: len(protein), : len(protein), :BINS] = to_levels(known)
        return inputs

    def on_device(self, variables: Variables, batch: Example) -> Example:
        return batch._replace(query=from_levels(batch.query))


class NdthreaderTask(DistanceTask):
    def __init__(
        self, data: Dataset, config: NdthreaderConfig, max_length: int, weights: Weights
    ) -> None:
        super().__init__(data, Ndthreader(config), max_length, weights, weights.network("drnf"))
