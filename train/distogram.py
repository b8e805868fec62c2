"""Training the distogram network on single domains."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxthread.features.geometry import alpha_and_beta
from jaxthread.features.inputs import QueryInputs, query_inputs, stack
from jaxthread.io.weights import Weights
from jaxthread.nets.contacts import ALPHA, BETA, distances, may_touch
from jaxthread.nets.distogram import TRACE_EDGES, DistogramConfig, DistogramNet
from jaxthread.nets.encoders import mask_of
from jaxthread.runtime.padding import pad
from jaxthread.values.distances import CONTACT_BINS, EDGES, binned
from jaxthread.values.proteins import Template
from train.batches import by_size, maybe_without_profile
from train.dataset import Dataset
from train.embeddings import digest
from train.task import Source, Terms, Variables

CELLS_PER_BATCH = 45_000
VALIDATION_DOMAINS = 100
LONG_RANGE = 24


class Example(NamedTuple):
    inputs: QueryInputs
    atoms: Float[Any, "*batch residue 2 3"]


def contact_precision(
    scores: Float[np.ndarray, "residue residue"], betas: Float[np.ndarray, "residue 3"]
) -> float:
    """Of the L best-scored pairs that are 24 or more apart, the share under 8 angstroms."""
    rows, columns = np.triu_indices(len(betas), LONG_RANGE)
    best = np.argsort(-scores[rows, columns], kind="stable")[: len(betas)]
    close = np.linalg.norm(betas[rows[best]] - betas[columns[best]], axis=-1) < 8
    return float(close.sum() / len(betas))


class DistogramTask:
    def __init__(
        self, data: Dataset, config: DistogramConfig, max_length: int, weights: Weights
    ) -> None:
        self.data, self.model = data, DistogramNet(config)
        self.training = data.proteins("train", max_length)
        self.source = Source(by_size(self.training, len), self.load, CELLS_PER_BATCH)
        validation = data.proteins("val", max_length, required=False)
        self.validation = validation[:: len(validation) // VALIDATION_DOMAINS + 1]
        self.contacts = jax.jit(self._contacts)

    def describe(self) -> dict[str, Any]:
        return {
            "distogram": asdict(self.model.config),
            "domains": digest(repr([protein.name for protein in self.training]).encode()),
            "features": self.data.store.directory.name,
        }

    def example(self, protein: Template, size: int) -> Example:
        inputs = query_inputs(protein, self.data.store[protein.sequence], size)
        return Example(inputs, pad(alpha_and_beta(protein.alpha_carbons), size))

    def load(self, proteins: Sequence[Template], size: int, rng: np.random.Generator) -> Example:
        return stack([self.example(maybe_without_profile(p, rng), size) for p in proteins])

    def initialise(self, key: PRNGKeyArray) -> Variables:
        variables = jax.jit(self.model.init)(key, self.source.specimen().inputs)
        return {**variables, "statistics": self.data.statistics(self.training)}

    def loss(self, variables: Variables, batch: Example, key: PRNGKeyArray) -> tuple[Array, Terms]:
        logits = self.model.bind(variables, rngs={"dropout": key})(batch.inputs)
        mask = mask_of(batch.inputs.evidence)
        counted = may_touch(mask)[:, :, 0]

        def surprise(logits: Array, atom: int, edges: np.ndarray) -> Array:
            target = binned(distances(batch.atoms[:, :, atom]), edges, 0.15)
            each = jax.nn.logsumexp(logits, -1) - (target * logits).sum(-1)
            # Near pairs, which hold the information, grow in number with the length alone.
            return (each * counted).sum() / (100 * mask.sum())

        terms = {
            "beta": surprise(logits.beta, BETA, EDGES),
            "alpha": surprise(logits.alpha, ALPHA, TRACE_EDGES),
        }
        return terms["beta"] + terms["alpha"] / 2, terms

    def _contacts(self, variables: Variables, inputs: QueryInputs) -> Array:
        return jax.nn.softmax(self.model.bind(variables)(inputs).beta)[..., :CONTACT_BINS].sum(-1)

    def precisions(self, variables: Variables, proteins: Sequence[Template]) -> np.ndarray:
        """Each protein's long-range contact precision: ours, and that of ESM-2's own head."""
        found = []
        for size, members in by_size(proteins, len).items():
            for protein in members:
                inputs, atoms = self.example(maybe_without_profile(protein), size)
                ours = np.asarray(self.contacts(variables, stack([inputs])))[0]
                maps, betas = (ours, inputs.attention[..., 0]), atoms[: len(protein), BETA]
                found.append([contact_precision(scores, betas) for scores in maps])
        return np.array(found)

    def validate(self, variables: Variables) -> Mapping[str, float]:
        if not self.validation:
            return {}
        ours, theirs = self.precisions(variables, self.validation).mean(0)
        return {"validation_precision": ours, "language_model_precision": theirs}
