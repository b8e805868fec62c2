"""Training the distogram network, on domains and whole chains."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxthread.features.inputs import QueryInputs, stack
from jaxthread.features.shape import distances
from jaxthread.io.weights import Weights
from jaxthread.nets.contacts import ALPHA, BETA, may_touch
from jaxthread.nets.distogram import TRACE_EDGES, DistogramConfig, DistogramNet
from jaxthread.nets.loss import weighted
from jaxthread.values.distances import CONTACT_BINS, EDGES, binned
from train.batches import VALIDATION_LENGTH, by_size, in_full_batches, rounded_up
from train.dataset import Dataset
from train.embeddings import digest
from train.features import Features, Query
from train.samples import Sample, Samples, Truth, counted_pairs
from train.task import FROZEN, Choices, Source, Terms, Variables

CELLS_PER_BATCH = 45_000
VALIDATION_DOMAINS = 100
LONG_RANGE = 24
LOSS_WEIGHTS = {"beta": 1.0, "alpha": 0.5, "disorder": 0.1}
MIXTURES = "new_mixtures"
MIXTURE_SCALE = 8
"""Attention is small, so a useful mixture's weights are about 1, far above a network's."""


class Example(NamedTuple):
    query: Query
    truth: Truth


def contact_precision(
    scores: Float[np.ndarray, "residue residue"], betas: Float[np.ndarray, "residue 3"]
) -> float:
    """Of the L best-scored pairs that are 24 or more apart, the share under 8 angstroms."""
    rows, columns = np.triu_indices(len(betas), LONG_RANGE)
    best = np.argsort(-scores[rows, columns], kind="stable")[: len(betas)]
    close = np.linalg.norm(betas[rows[best]] - betas[columns[best]], axis=-1) < 8
    return float(close.sum() / len(betas))


class DistogramTask:
    """Where the language model runs in the step, any mixtures that are lacking are learnt too."""

    def __init__(
        self, data: Dataset, config: DistogramConfig, choices: Choices, weights: Weights
    ) -> None:
        self.features = Features(data, weights, choices.where(), distances=False)
        self.samples = Samples(data, choices.max_length, self.features.on_disk)
        given = weights.projection.shape[-1]
        if self.features.on_disk:
            config = replace(config, mixtures=min(config.mixtures, given))
        self.model, self.lacking = DistogramNet(config), max(0, config.mixtures - given)
        rng, every = np.random.default_rng(0), data.domains.items()
        self.items = [(n, self.samples.room(n, rng)) for n, d in every if d.part == "train"]
        self.source = Source(by_size(self.items, lambda item: item[1]), self.load, CELLS_PER_BATCH)

        def some(part: str) -> list[Sample]:
            most = min(choices.max_length, VALIDATION_LENGTH)
            names = [
                n for n, d in every if d.part == part and not d.cluster and len(d.protein) <= most
            ]
            return list(map(self.samples.plain, names[:: len(names) // VALIDATION_DOMAINS + 1]))

        self.measured = {"validation": some("val"), "training": some("train")}
        self.features.prepare(self.samples.fixed_query(name, False) for name, _ in self.items)
        self.features.prepare(sample for part in self.measured.values() for sample in part)
        self.contacts, self.fresh = jax.jit(self._contacts), jax.jit(self.model.init)

    def describe(self) -> dict[str, Any]:
        return {
            "network": asdict(self.model.config),
            "domains": digest(repr(self.items).encode()),
            "features": self.features.store.directory.name,
        }

    def example(self, sample: Sample, size: int) -> Example:
        return Example(self.features.load(sample, size), self.samples.truth(sample, size))

    def load(
        self, items: Sequence[tuple[str, int]], size: int, rng: np.random.Generator
    ) -> Example:
        return stack([self.example(self.samples.query(name, size, rng), size) for name, _ in items])

    def initialise(self, key: PRNGKeyArray) -> Variables:
        frozen, weights = self.features.frozen(), self.features.weights
        new = {}
        if self.lacking:
            shape = weights.projection[..., 0].size, self.lacking
            new[MIXTURES] = jax.random.normal(key, shape) / (2 * MIXTURE_SCALE)
        inputs = self.features.specimen(
            self.with_mixtures(frozen, new), self.source.specimen().query
        )
        statistics = weights.network("drnf").variables["statistics"]
        return {
            "params": self.fresh(key, inputs)["params"] | new,
            "statistics": statistics,
            FROZEN: frozen,
        }

    def with_mixtures(self, frozen: dict[str, Any], params: dict[str, Any]) -> dict[str, Any]:
        if MIXTURES not in params:
            return frozen
        new = MIXTURE_SCALE * params[MIXTURES].reshape(*frozen["projection"].shape[:2], -1)
        return frozen | {"projection": jnp.concatenate([frozen["projection"], new], -1)}

    def finish(self, weights: Weights, variables: Variables) -> Weights:
        """Move the new mixtures from the trained variables to the weights."""
        found = self.with_mixtures({"projection": weights.projection}, variables["params"])
        variables["params"].pop(MIXTURES, None)
        return replace(weights, projection=np.asarray(found["projection"]))

    def inputs(self, variables: Variables, batch: Example) -> QueryInputs:
        frozen = self.with_mixtures(variables[FROZEN], variables["params"])
        inputs: QueryInputs = self.features.read(frozen, batch.query)
        return inputs

    def loss(self, variables: Variables, batch: Example, key: PRNGKeyArray) -> tuple[Array, Terms]:
        logits = self.model.bind(variables, rngs={"dropout": key})(self.inputs(variables, batch))
        mask, truth = batch.query.arrays.mask, batch.truth
        counted = may_touch(mask)[:, :, 0] * counted_pairs(truth)

        def surprise(logits: Array, atom: int, edges: np.ndarray) -> Array:
            target = binned(distances(truth.carbons[:, :, atom]), edges, 0.15)
            # Near pairs, which hold the information, grow in number with the length alone.
            return (optax.softmax_cross_entropy(logits, target) * counted).sum() / (
                100 * mask.sum()
            )

        terms = {
            "beta": surprise(logits.beta, BETA, EDGES),
            "alpha": surprise(logits.alpha, ALPHA, TRACE_EDGES),
        }
        if logits.disorder is not None:
            each = optax.sigmoid_binary_cross_entropy(logits.disorder, truth.disordered)
            terms["disorder"] = (each * mask).sum() / mask.sum()
        return weighted(terms, LOSS_WEIGHTS), terms

    def _contacts(self, variables: Variables, batch: Example) -> Array:
        """Ours, and those of ESM-2's own head."""
        inputs = self.inputs(variables, batch)
        ours = jax.nn.softmax(self.model.bind(variables)(inputs).beta)[..., :CONTACT_BINS].sum(-1)
        return jnp.stack([ours, inputs.attention[..., 0]], 1)

    def validate(self, variables: Variables) -> Mapping[str, float]:
        """On training domains too: the gap says how far later stages would overtrust it."""
        size = rounded_up(
            max((len(s.table) for part in self.measured.values() for s in part), default=1)
        )
        found = {}
        for part, samples in self.measured.items():
            batches = in_full_batches(
                [self.example(s, size) for s in samples], self.source.count(size)
            )
            maps = (
                m
                for batch, count in batches
                for m in np.asarray(self.contacts(variables, batch))[:count]
            )
            each = [
                [contact_precision(scores, sample.table["carbons"][:, BETA]) for scores in both]
                for sample, both in zip(samples, maps, strict=True)
            ]
            if each:
                found[f"{part}_precision"], found[f"{part}_language_model_precision"] = np.mean(
                    each, 0
                )
        return found
