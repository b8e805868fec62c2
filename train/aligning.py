"""Training an aligner: the likelihood of the reference alignment, and telling folds apart."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, fields
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jaxthread import crf
from jaxthread.io.weights import Network
from jaxthread.nets.encoders import PARTS, EncoderConfig, Encoders
from jaxthread.nets.pairs import lattice_of, product_heads
from jaxthread.values.errors import InputError
from jaxthread.values.proteins import Template
from train.batches import Batches, Example, by_size, longer_side
from train.dataset import Dataset
from train.embeddings import digest
from train.task import Source, Terms, Variables

PAIRS_PER_NEGATIVE = 4


def every_pairing(measure: Callable[[Any, Any], Array], query: Any, template: Any) -> Array:
    """For each query of a batch against each of its templates."""
    count = len(query.length)
    rows = jax.tree.map(lambda a: jnp.repeat(a, count, 0), query)
    columns = jax.tree.map(lambda a: jnp.concatenate([a] * count), template)
    return measure(rows, columns).reshape(count, count)


def product_log_z(query: Any, template: Any) -> Array:
    (products,) = product_heads(query.vectors, template.vectors, 1)
    return crf.log_partition(products, **lattice_of(query, template))


def hardest_negatives(
    query: Any, template: Any, folds: Int[Array, " batch"]
) -> tuple[Int[Array, " pair"], Int[Array, " pair"], Bool[Array, " pair"]]:
    """The queries and templates of different folds that look most alike, and if any were found."""
    likeness = every_pairing(product_log_z, *jax.lax.stop_gradient((query, template)))
    likeness = jnp.where(folds[:, None] != folds, likeness, -jnp.inf)
    best, rows = jax.lax.top_k(likeness.max(1), max(1, len(folds) // PAIRS_PER_NEGATIVE))
    return rows, likeness.argmax(1)[rows], best > -jnp.inf


class AlignerTask:
    """A subclass says how a query is read, and may add terms to the loss."""

    CELLS_PER_BATCH = 110_000
    FEWEST_PAIRS = 2
    LOSS_WEIGHTS: ClassVar[dict[str, float]] = {
        "likelihood": 1.0,
        "product_likelihood": 0.25,
        "missed": 1.0,
        "ranking": 0.1,
    }

    def __init__(
        self, data: Dataset, model: Encoders, max_length: int, start: Network | None = None
    ) -> None:
        """`start` is a trained network, whose per-protein parts this one begins with."""
        self.training, self.validation = (
            [pair for pair in data.pairs[part] if longer_side(pair) <= max_length]
            for part in ("train", "val")
        )
        if not self.training:
            raise InputError(
                f"no training pair has at most {max_length} residues: raise --max-length"
            )
        sizes = [field.name for field in fields(EncoderConfig) if field.name != "dropout"]
        if start and any(getattr(start.config, n) != getattr(model.config, n) for n in sizes):
            raise InputError(
                "this stage starts from an earlier one's encoders: use the same --preset"
            )
        self.data, self.model, self.start = data, model, start
        self.prepare(data.embed(self.training + self.validation))
        self.batches = Batches(data, self.query)
        # Pairs of one SCOP class make hard negatives for each other.
        self.source = Source(
            by_size(self.training, longer_side),
            self.batches.load,
            self.CELLS_PER_BATCH,
            self.FEWEST_PAIRS,
            kind=lambda pair: data.domains[pair.query].sccs[0],
        )
        self.recalls = jax.jit(self._recalls)

    def prepare(self, sequences: set[str]) -> None:
        """Make whatever `query` will read for these."""

    def query(self, protein: Template, size: int, rng: np.random.Generator | None) -> Any:
        raise NotImplementedError

    def on_device(self, variables: Variables, batch: Example) -> Example:
        """What remains to be done to a batch inside the compiled step."""
        return batch

    def side_terms(self, query: Any, template: Any, batch: Example) -> dict[str, Array]:
        return {}

    def describe(self) -> dict[str, Any]:
        return {
            type(self.model).__name__.lower(): asdict(self.model.config),
            "pairs": digest(repr(self.training).encode()),
            "features": self.data.store.directory.name,
        }

    def initialise(self, key: PRNGKeyArray) -> Variables:
        batch = self.source.specimen()
        variables = jax.jit(self.model.init)(key, batch.query, batch.template)
        if self.start is None:
            queries = [self.data.domains[pair.query].protein for pair in self.training]
            return {**variables, "statistics": self.data.statistics(queries)}
        trained = self.start.variables
        params = variables["params"] | {k: v for k, v in trained["params"].items() if k in PARTS}
        return {"params": params, "statistics": trained["statistics"]}

    def loss(self, variables: Variables, batch: Example, key: PRNGKeyArray) -> tuple[Array, Terms]:
        model = self.model.bind(variables, rngs={"dropout": key})
        batch = self.on_device(variables, batch)
        query = model.encode_query(batch.query)
        template = model.encode_template(batch.template)
        count = len(batch.matches)
        rows, columns, unrelated = hardest_negatives(query.chain, template.chain, batch.fold)
        scored = model.score(
            jax.tree.map(lambda a: jnp.concatenate([a, a[rows]]), query),
            jax.tree.map(lambda a: jnp.concatenate([a, a[columns]]), template),
        )
        ranking = jax.nn.softplus(-scored.relatedness[:count]).mean()
        ranking += (jax.nn.softplus(scored.relatedness[count:]) * unrelated).mean()

        plain = lattice_of(query.chain, template.chain)
        gaps = jnp.asarray(scored.options["gaps"])[:count]
        learned: crf.Options = {**scored.options, **plain, "gaps": gaps}
        size = batch.matches.sum((1, 2))

        def surprise(scores: Array, options: crf.Options) -> Array:
            return -(crf.log_probability(scores[:count], batch.matches, **options) / size).mean()

        terms = {
            "likelihood": surprise(scored.scores, learned),
            "product_likelihood": surprise(scored.products, plain),
            "missed": 1 - ((scored.marginals[:count] * batch.matches).sum((1, 2)) / size).mean(),
            "ranking": ranking,
            **self.side_terms(query, template, batch),
        }
        loss = jnp.asarray(sum(self.LOSS_WEIGHTS[name] * term for name, term in terms.items()))
        return loss, terms

    def _recalls(self, variables: Variables, batch: Example) -> Array:
        batch = self.on_device(variables, batch)
        scored = self.model.bind(variables)(batch.query, batch.template)
        found = crf.max_accuracy_path(scored.marginals).matches
        return (found * batch.matches).sum((1, 2)) / batch.matches.sum((1, 2))

    def validate(self, variables: Variables) -> Mapping[str, float]:
        recalls = []
        for batch, count in self.batches.each(self.validation, self.source.count):
            recalls += self.recalls(variables, batch).tolist()[:count]
        return {"validation_recall": float(np.mean(recalls))} if recalls else {}
