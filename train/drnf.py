"""Training DRNF, with the query's contacts and both sides' local structure as side tasks."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from jaxthread.features.shape import shape_of
from jaxthread.io.weights import Weights
from jaxthread.nets.contacts import may_touch, observed_contacts
from jaxthread.nets.drnf import Drnf, DrnfConfig, Encoded, EncodedQuery, EncodedTemplate
from train.aligning import AlignerTask
from train.batches import Example
from train.dataset import Dataset
from train.samples import Truth, counted_pairs
from train.task import Choices


def property_loss(chain: Encoded, truth: Truth) -> Array:
    def one(logits: Array, classes: Array) -> Array:
        target = jax.nn.one_hot(classes - 1, logits.shape[-1])
        return optax.softmax_cross_entropy(logits, target).sum() / (target.sum() + 100)

    return one(chain.secondary_structure, truth.secondary_structure) + one(
        chain.burial, truth.burial
    )


class DrnfTask(AlignerTask):
    LOSS_WEIGHTS: ClassVar = AlignerTask.LOSS_WEIGHTS | {"contacts": 2.0, "properties": 0.1}
    DISTANCES = False

    def __init__(
        self, data: Dataset, config: DrnfConfig, choices: Choices, weights: Weights
    ) -> None:
        super().__init__(data, Drnf(config), choices, weights)

    def side_terms(
        self, query: EncodedQuery, template: EncodedTemplate, batch: Example
    ) -> dict[str, Array]:
        arrays, truth = batch.query.arrays, batch.truths[0]
        atoms = jax.vmap(shape_of)(truth.carbons[:, :, 0], arrays.length).atoms
        counted = (
            may_touch(arrays.mask)
            * (counted_pairs(truth) & batch.related()[:, None, None])[:, :, None]
        )
        contacts = optax.sigmoid_binary_cross_entropy(
            jnp.asarray(query.contact_logits), observed_contacts(atoms, arrays.mask)
        )
        return {
            "contacts": (contacts * counted).sum() / (contacts.shape[2] * counted.sum() + 1),
            "properties": property_loss(query.chain, truth)
            + property_loss(template.chain, batch.truths[1]),
        }
