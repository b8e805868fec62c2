"""Training the search's screen: each query of a batch meets many of its templates."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxthread.aligners.screen import WINDOWS
from jaxthread.features.geometry import unit
from jaxthread.io.weights import Weights
from jaxthread.nets.loss import surprise, weighted
from jaxthread.nets.pairs import lattice_of, product_heads
from jaxthread.nets.screen import Screen, ScreenConfig, Screened
from train.aligning import against_rivals, mean_where, rivals, unrelated
from train.batches import Example
from train.dataset import Dataset
from train.ndthreader import DistanceTask
from train.task import TRAINING_ONLY, Choices, Terms, Variables

SHARPNESS = 16
"""Turns a cosine into a logit."""


def contrast(
    logits: Float[Array, "n rival"], false: Bool[Array, "n rival"], own: np.ndarray
) -> Array:
    """In each row, the related pair in the column `own` should beat the `false` ones."""
    counted = false | (np.arange(logits.shape[1]) == own[:, None])
    return optax.softmax_cross_entropy_with_integer_labels(jnp.where(counted, logits, -1e4), own)


def key_of(side: Screened, matched: Bool[Array, "batch residue"]) -> Float[Array, "batch width"]:
    """Of the whole, or of the matched stretch if the protein is long enough to have windows."""
    passed: Int[Array, "batch residue"] = matched.cumsum(1)
    inside = (passed > 0) & (passed < passed[:, -1:])
    whole = (side.sketch.length < 2 * WINDOWS[0]) | ~matched.any(1)
    found: Array = unit((side.keys * (inside | whole[:, None])[..., None]).sum(1))
    return found


class ScreenTask(DistanceTask):
    CELLS_PER_BATCH = 180_000
    FEWEST_PAIRS = 4
    START = "ndthreader"
    LOSS_WEIGHTS: ClassVar = {
        "likelihood": 1,
        "ranking": 0.2,
        "contrast": 0.2,
        "keys": 0.15,
        "folds": 0.03,
    }

    def __init__(
        self, data: Dataset, config: ScreenConfig, choices: Choices, weights: Weights
    ) -> None:
        super().__init__(data, Screen(config), choices, weights)

    def initialise(self, key: PRNGKeyArray) -> Variables:
        """With a key for each training fold, which stands in for the many that a batch lacks."""
        variables = super().initialise(key)
        shape = len(self.batches.samples.fold_numbers), self.model.config.key_width
        variables["params"][TRAINING_ONLY] = 0.05 * jax.random.normal(key, shape)
        return variables

    def terms(
        self, variables: Variables, batch: Example, key: PRNGKeyArray | None
    ) -> dict[str, Any]:
        model = self.model.bind(variables, rngs=None if key is None else {"dropout": key})
        sides: list[Screened] = [
            model.encode_query(self.query(variables, batch, key)),
            model.encode_template(batch.template),
        ]
        query, template = (side.sketch for side in sides)
        (products,) = product_heads(query.vectors, template.vectors, 1)
        matches, related, false = batch.matches(), batch.related(), unrelated(batch)

        every = np.arange(len(related))
        logits = against_rivals(model.relatedness, query, template)
        among_rivals = jnp.take_along_axis(false, rivals(len(related)), 1)
        false_hits = (jax.nn.softplus(logits) * among_rivals).sum(1).mean()
        keys = [key_of(side, matches.any(axis)) for side, axis in zip(sides, (2, 1), strict=True)]
        cosines = SHARPNESS * keys[0] @ keys[1].T
        folds = SHARPNESS * unit(variables["params"][TRAINING_ONLY]).T
        classes = [
            mean_where(
                optax.softmax_cross_entropy_with_integer_labels(
                    k @ folds, (t.folds[:, 0] - 1).clip(0)
                ),
                (t.folds > 0).sum(1) == 1,
            )
            for k, t in zip(keys, batch.truths, strict=True)
        ]
        each = {
            "likelihood": surprise(products, matches, lattice_of(query, template)),
            "ranking": jax.nn.softplus(-logits[:, 0]) + false_hits,
            "contrast": contrast(logits, among_rivals, 0 * every),
            "keys": contrast(cosines, false, every) + contrast(cosines.T, false.T, every),
        }
        return {n: mean_where(term, related) for n, term in each.items()} | {"folds": sum(classes)}

    def loss(self, variables: Variables, batch: Example, key: PRNGKeyArray) -> tuple[Array, Terms]:
        terms = self.terms(variables, batch, key)
        return weighted(terms, self.LOSS_WEIGHTS), terms

    def measure(self, variables: Variables, batch: Example) -> dict[str, Array]:
        terms = self.terms(variables, batch, None)
        return {name: terms[name] for name in ("likelihood", "contrast", "keys")}
