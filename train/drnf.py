"""Training DRNF, with the query's contacts and both sides' local structure as side tasks."""

from typing import ClassVar

import jax
import numpy as np
import optax
from jaxtyping import Array

from jaxthread.features.inputs import QueryInputs, query_inputs
from jaxthread.io.weights import Weights
from jaxthread.nets.contacts import may_touch, observed_contacts
from jaxthread.nets.drnf import Drnf, DrnfConfig, Encoded, EncodedQuery, EncodedTemplate
from jaxthread.nets.encoders import mask_of
from jaxthread.values.proteins import Template
from train.aligning import AlignerTask
from train.batches import Example, Labels
from train.dataset import Dataset


def property_loss(chain: Encoded, labels: Labels) -> Array:
    def one(logits: Array, classes: Array) -> Array:
        target = jax.nn.one_hot(classes - 1, logits.shape[-1])
        return -(target * jax.nn.log_softmax(logits)).sum() / (target.sum() + 100)

    return one(chain.secondary_structure, labels.secondary_structure) + one(
        chain.burial, labels.burial
    )


class DrnfTask(AlignerTask):
    LOSS_WEIGHTS: ClassVar = AlignerTask.LOSS_WEIGHTS | {"contacts": 2.0, "properties": 0.1}

    def __init__(
        self, data: Dataset, config: DrnfConfig, max_length: int, weights: Weights
    ) -> None:
        super().__init__(data, Drnf(config), max_length)

    def query(self, protein: Template, size: int, rng: np.random.Generator | None) -> QueryInputs:
        return query_inputs(protein, self.data.store[protein.sequence], size)

    def side_terms(
        self, query: EncodedQuery, template: EncodedTemplate, batch: Example
    ) -> dict[str, Array]:
        mask = mask_of(batch.query.evidence)
        touching = may_touch(mask)
        contacts = optax.sigmoid_binary_cross_entropy(
            query.contact_logits, observed_contacts(batch.query_atoms, mask)
        )
        return {
            "contacts": (contacts * touching).sum() / (contacts.shape[2] * touching.sum() + 1),
            "properties": property_loss(query.chain, batch.labels[0])
            + property_loss(template.chain, batch.labels[1]),
        }
