"""Training an aligner: the likelihood of the reference alignment, and telling folds apart."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, fields
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, PRNGKeyArray

from jaxthread import crf
from jaxthread.features.inputs import StructureArrays
from jaxthread.io.weights import Weights
from jaxthread.nets.drnf import Drnf
from jaxthread.nets.encoders import PARTS, EncoderConfig
from jaxthread.nets.loss import PAIR_WEIGHTS, pair_terms, weighted
from jaxthread.nets.ndthreader import Ndthreader
from jaxthread.nets.pairs import lattice_of, product_heads
from jaxthread.values.errors import InputError
from train.batches import Batches, Example, by_size
from train.dataset import Dataset
from train.embeddings import digest
from train.features import Features
from train.samples import Samples
from train.task import FROZEN, Choices, Source, Terms, Variables

PAIRS_PER_NEGATIVE = 3
RIVALS = 16
"""A query meets the templates of so many examples, from its own on."""
DECOYS = 0.04


def rivals(count: int) -> np.ndarray:
    """[example, rival], with each example first."""
    return (np.arange(count)[:, None] + np.arange(min(count, RIVALS))) % count


def against_rivals(measure: Callable[[Any, Any], Array], query: Any, template: Any) -> Array:
    others = rivals(len(query.length))
    rows = jax.tree.map(lambda a: jnp.repeat(a, others.shape[1], 0), query)
    return measure(rows, jax.tree.map(lambda a: a[others.ravel()], template)).reshape(others.shape)


def unrelated(batch: Example) -> Bool[Array, "query template"]:
    """A decoy has no fold and is related to nothing. A chain with no known fold may be."""
    ours, theirs = (truth.folds for truth in batch.truths)
    shared = (ours[:, None, :, None] == theirs[:, None]) & (theirs[:, None] > 0)
    known = ((ours[:, 0] > 0) | ~batch.related())[:, None] & (theirs[:, 0] > 0)
    found: Array = known & ~shared.any((2, 3))
    return found


def mean_where(values: Array, chosen: Array) -> Array:
    return jnp.where(chosen, values, 0).sum() / chosen.sum().clip(1)


def product_log_z(query: Any, template: Any) -> Array:
    (products,) = product_heads(query.vectors, template.vectors, 1)
    return crf.log_partition(products, **lattice_of(query, template))


def hardest_negatives(query: Any, template: Any, batch: Example) -> tuple[Array, Array, Array]:
    """The queries and templates of different folds that look most alike, and if any were found."""
    count = len(query.length)
    likeness = against_rivals(product_log_z, *jax.lax.stop_gradient((query, template)))
    others = jnp.asarray(rivals(count))
    likeness = jnp.where(jnp.take_along_axis(unrelated(batch), others, 1), likeness, -jnp.inf)
    # Decoys always count, however little they resemble anything.
    priority = likeness.max(1) + 1e3 * ~batch.related()
    best, rows = jax.lax.top_k(priority, max(1, count // PAIRS_PER_NEGATIVE))
    return rows, others[rows, likeness.argmax(1)[rows]], best > -jnp.inf


class PairTask:
    """What the networks that learn from pairs have in common."""

    CELLS_PER_BATCH = 110_000
    FEWEST_PAIRS = 2
    DISTANCES = True
    DECOYS = DECOYS
    BATCHES: ClassVar[type[Batches]] = Batches

    def __init__(self, data: Dataset, model: Any, choices: Choices, weights: Weights) -> None:
        self.data, self.model = data, model
        self.features = Features(data, weights, choices.where(), self.DISTANCES)
        samples = Samples(data, choices.max_length, self.features.on_disk)
        self.templates = None
        """For an aligner that began with a language model on the template's side, and keeps it."""
        if isinstance(model, Drnf | Ndthreader) and model.config.template_language:
            self.templates = Features(data, weights, choices.where(), distances=False)
        self.batches = self.BATCHES(samples, self.features, self.DECOYS, self.templates)
        # Pairs of one SCOP class make hard negatives for each other.
        self.source = Source(
            by_size(self.batches.items, lambda item: item.room),
            self.batches.load,
            self.CELLS_PER_BATCH,
            self.FEWEST_PAIRS,
            kind=lambda item: data.domains[item.pair.template].sccs[:1],
        )
        self.measures = jax.jit(self.measure)

    def describe(self) -> dict[str, Any]:
        return {
            "network": asdict(self.model.config),
            "pairs": digest(repr(self.batches.items).encode()),
            "features": self.features.store.directory.name,
        }

    def query(self, variables: Variables, batch: Example, key: PRNGKeyArray | None) -> Any:
        """The network's input, inside the step. There is a `key` only in training."""
        return self.features.read(self.frozen(variables), batch.query)

    def template(self, variables: Variables, batch: Example) -> StructureArrays:
        if self.templates is None:
            return batch.template
        return self.templates.embedded(
            self.frozen(variables), batch.template, batch.stored_template
        )

    def frozen(self, variables: Variables) -> dict[str, Any]:
        return dict(variables[FROZEN])

    def measure(self, variables: Variables, batch: Any) -> dict[str, Array]:
        """Each for every example, or for the whole batch."""
        raise NotImplementedError

    def validate(self, variables: Variables) -> Mapping[str, float]:
        found: dict[str, list[float]] = {}
        for batch, count in self.batches.for_validation(self.source.count):
            for name, values in jax.device_get(self.measures(variables, batch)).items():
                found.setdefault(name, []).extend(np.resize(values, count))
        return {f"validation_{name}": float(np.mean(values)) for name, values in found.items()}


class AlignerTask(PairTask):
    """A subclass may add terms to the loss."""

    LOSS_WEIGHTS: ClassVar[dict[str, float]] = PAIR_WEIGHTS | {"ranking": 0.15}
    START: ClassVar[str | None] = None
    """The trained network whose per-protein parts this one begins with."""

    def __init__(self, data: Dataset, model: Any, choices: Choices, weights: Weights) -> None:
        sizes = {field.name for field in fields(EncoderConfig)} - {"dropout", "template_language"}
        start = self.START and weights.network(self.START).config
        if start and any(getattr(start, n) != getattr(model.config, n) for n in sizes):
            raise InputError(
                "this stage starts from an earlier one's encoders: use the same --preset"
            )
        super().__init__(data, model, choices, weights)
        self.fresh = jax.jit(model.init)

    def initialise(self, key: PRNGKeyArray) -> Variables:
        batch, frozen = self.source.specimen(), self.features.frozen()
        fresh = self.fresh(key, self.features.specimen(frozen, batch.query), batch.template)
        if self.START is None:
            return {**fresh, "statistics": self.data.statistics(), FROZEN: frozen}
        trained = self.features.weights.network(self.START).variables
        params = fresh["params"] | {k: v for k, v in trained["params"].items() if k in PARTS}
        return {"params": params, "statistics": trained["statistics"], FROZEN: frozen}

    def side_terms(self, query: Any, template: Any, batch: Example) -> dict[str, Array]:
        return {}

    def loss(self, variables: Variables, batch: Example, key: PRNGKeyArray) -> tuple[Array, Terms]:
        model = self.model.bind(variables, rngs={"dropout": key})
        query = model.encode_query(self.query(variables, batch, key))
        template = model.encode_template(self.template(variables, batch))
        count, related = len(batch.partners), batch.related()
        rows, columns, found = hardest_negatives(query.chain, template.chain, batch)
        scored = model.score(
            jax.tree.map(lambda a: jnp.concatenate([a, a[rows]]), query),
            jax.tree.map(lambda a: jnp.concatenate([a, a[columns]]), template),
        )
        each = pair_terms(scored, jnp.pad(batch.matches(), [(0, len(rows)), (0, 0), (0, 0)]))
        wrong = optax.sigmoid_binary_cross_entropy(
            scored.relatedness, jnp.arange(count + len(rows)) < count
        )
        terms = {
            **{name: mean_where(values[:count], related) for name, values in each.items()},
            "ranking": mean_where(wrong[:count], related) + mean_where(wrong[count:], found),
            **self.side_terms(query, template, batch),
        }
        return weighted(terms, self.LOSS_WEIGHTS), terms

    def measure(self, variables: Variables, batch: Example) -> dict[str, Array]:
        sides = self.query(variables, batch, None), self.template(variables, batch)
        scored = self.model.bind(variables)(*sides)
        found, matches = crf.max_accuracy_path(scored.marginals).matches, batch.matches()
        return {"recall": (found * matches).sum((1, 2)) / matches.sum((1, 2))}
