"""Training NDThreader end to end, on predicted distograms and now and then on true ones."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from jaxthread.features.inputs import DistanceInputs
from jaxthread.features.shape import distances
from jaxthread.io.weights import Weights
from jaxthread.nets.contacts import BETA
from jaxthread.nets.ndthreader import Ndthreader, NdthreaderConfig
from jaxthread.values.distances import BINS, EDGES, binned
from train.aligning import AlignerTask
from train.batches import Example
from train.dataset import Dataset
from train.task import Choices, Variables

WITH_OWN_DISTANCES = 0.06
"""The share of queries that come with nearly true distances, as a user's may."""


def with_own_distances(query: DistanceInputs, batch: Example, key: PRNGKeyArray) -> DistanceInputs:
    truth, keys = batch.truths[0], jax.random.split(key, 3)
    chance, error = (jax.random.uniform(key, (len(truth.placed), 1, 1)) for key in keys[:2])
    betas = truth.carbons[:, :, BETA]
    betas += error * jax.random.normal(keys[2], betas.shape)
    blur: Any = 0.4 + error[..., None] / 2
    known = binned(distances(betas), EDGES, blur)
    real = truth.placed & ~truth.disordered & batch.related()[:, None]
    given = real[:, :, None] & real[:, None] & (chance < WITH_OWN_DISTANCES)
    fine, coarse = jnp.split(query.distogram, [BINS], -1)
    return query._replace(
        distogram=jnp.concatenate([jnp.where(given[..., None], known, fine), coarse], -1)
    )


class DistanceTask(AlignerTask):
    def query(
        self, variables: Variables, batch: Example, key: PRNGKeyArray | None
    ) -> DistanceInputs:
        query: DistanceInputs = super().query(variables, batch, key)
        return query if key is None else with_own_distances(query, batch, key)


class NdthreaderTask(DistanceTask):
    START = "drnf"

    def __init__(
        self, data: Dataset, config: NdthreaderConfig, choices: Choices, weights: Weights
    ) -> None:
        super().__init__(data, Ndthreader(config), choices, weights)
