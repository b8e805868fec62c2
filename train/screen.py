"""Training the search's screen: every query of a batch meets every template."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxthread import crf
from jaxthread.features.inputs import stack
from jaxthread.io.weights import Weights
from jaxthread.nets.pairs import lattice_of, product_heads
from jaxthread.nets.screen import Screen, ScreenConfig, Screened
from train.aligning import every_pairing
from train.batches import Example
from train.dataset import Dataset
from train.ndthreader import DistanceTask
from train.task import TRAINING_ONLY, Terms, Variables

SHARPNESS = 16
"""Turns a cosine into a logit."""


def unit(vectors: Array) -> Array:
    return vectors * jax.lax.rsqrt((vectors**2).sum(-1, keepdims=True) + 1e-6)


def contrast(logits: Float[Array, "n n"], unrelated: Bool[Array, "n n"]) -> Array:
    """Each related pair, on the diagonal, should beat the unrelated ones in its row."""
    rivals = jnp.where(unrelated | jnp.eye(len(logits), dtype=bool), logits, -jnp.inf)
    return -jnp.diag(jax.nn.log_softmax(rivals)).mean()


class ScreenTask(DistanceTask):
    CELLS_PER_BATCH = 180_000
    FEWEST_PAIRS = 4

    def __init__(
        self, data: Dataset, config: ScreenConfig, max_length: int, weights: Weights
    ) -> None:
        super().__init__(data, Screen(config), max_length, weights, weights.network("ndthreader"))
        self.key_width = config.key_width
        self.measures = jax.jit(lambda variables, batch: self.terms(variables, batch, None))

    def initialise(self, key: PRNGKeyArray) -> Variables:
        """With a key for each training fold, which stands in for the many that a batch lacks."""
        variables = super().initialise(key)
        shape = len(self.batches.fold_numbers), self.key_width
        variables["params"][TRAINING_ONLY] = 0.05 * jax.random.normal(key, shape)
        return variables

    def terms(
        self, variables: Variables, batch: Example, key: PRNGKeyArray | None
    ) -> dict[str, Any]:
        model = self.model.bind(variables, rngs=None if key is None else {"dropout": key})
        sides: list[Screened] = [
            model.encode_query(self.on_device(variables, batch).query),
            model.encode_template(batch.template),
        ]
        query, template = (side.sketch for side in sides)
        (products,) = product_heads(query.vectors, template.vectors, 1)
        likelihood = crf.log_probability(products, batch.matches, **lattice_of(query, template))

        unrelated = batch.fold[:, None] != batch.fold
        logits = every_pairing(model.relatedness, query, template)
        false_hits = (jax.nn.softplus(logits) * unrelated).sum(1).mean()
        keys = [unit(side.keys.sum(1)) for side in sides]
        cosines, folds = keys[0] @ keys[1].T, unit(variables["params"][TRAINING_ONLY])
        classes = [
            optax.softmax_cross_entropy_with_integer_labels(SHARPNESS * k @ folds.T, batch.fold)
            for k in keys
        ]
        return {
            "likelihood": -(likelihood / batch.matches.sum((1, 2))).mean(),
            "ranking": jax.nn.softplus(-jnp.diag(logits)).mean() + false_hits,
            "contrast": contrast(logits, unrelated),
            "keys": contrast(SHARPNESS * cosines, unrelated)
            + contrast(SHARPNESS * cosines.T, unrelated),
            "folds": (classes[0] + classes[1]).mean(),
        }

    def loss(self, variables: Variables, batch: Example, key: PRNGKeyArray) -> tuple[Array, Terms]:
        terms = self.terms(variables, batch, key)
        weights = {"likelihood": 1.0, "ranking": 0.2, "contrast": 0.2, "keys": 0.15, "folds": 0.03}
        loss = jnp.asarray(sum(weights[name] * term for name, term in terms.items()))
        return loss, terms

    def validate(self, variables: Variables) -> Mapping[str, float]:
        if not self.validation:
            return {}
        batches = self.batches.each(self.validation, self.source.count)
        measured = stack([self.measures(variables, batch) for batch, _ in batches])
        return {
            f"validation_{n}": float(measured[n].mean()) for n in ("likelihood", "contrast", "keys")
        }
