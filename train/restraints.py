"""Training the restraint network on the aligner's own alignments, errors included."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxthread.aligners.ndthreader import NdthreaderAligner
from jaxthread.aligners.networks import Prepared, apply_to_one
from jaxthread.features.aligned_template import Guide, guide
from jaxthread.features.geometry import frames
from jaxthread.features.inputs import DistanceInputs, stack
from jaxthread.io.weights import Weights
from jaxthread.nets.contacts import distances
from jaxthread.nets.encoders import mask_of
from jaxthread.nets.restraints import RestraintConfig, RestraintNet, directions_of
from jaxthread.runtime.devices import spread
from jaxthread.runtime.padding import pad, padded_size
from jaxthread.values.alignment import Alignment
from jaxthread.values.errors import InputError
from jaxthread.values.proteins import Protein
from train.batches import by_size, longer_side, maybe_without_profile
from train.dataset import Dataset
from train.distogram import CELLS_PER_BATCH
from train.distograms import DistogramStore, from_levels
from train.embeddings import digest
from train.hosts import share_out
from train.tables import Pair
from train.task import Source, Terms, Variables

MOST_ALIGNMENTS = 5000
VALIDATION_ALIGNMENTS = 100
OWN_STRUCTURE = 0.05
WRONG_TEMPLATE = 0.05
AT_ONCE = 250

log = logging.getLogger(__name__)


class Example(NamedTuple):
    query: DistanceInputs
    guide: Guide
    trace: Float[Any, "*batch residue 3"]
    axes: Float[Any, "*batch residue 3 3"]
    torsions: Float[Any, "*batch residue 2"]


def choose(pairs: Sequence[Pair], count: int, rng: np.random.Generator) -> list[tuple[str, str]]:
    """As many different queries as can be, a few with their own structure or a random one."""
    both = [names for pair in pairs for names in (pair[:2], pair.swapped()[:2])]
    by_query: dict[str, list[str]] = {}
    for i in rng.permutation(len(both)):
        by_query.setdefault(both[i][0], []).append(both[i][1])
    turns = sorted((turn, query, t) for query, ts in by_query.items() for turn, t in enumerate(ts))
    chances = OWN_STRUCTURE, WRONG_TEMPLATE, 1 - OWN_STRUCTURE - WRONG_TEMPLATE
    return sorted(
        (query, str(rng.choice([query, both[rng.integers(len(both))][0], template], p=chances)))
        for _, query, template in turns[:count]
    )


class RestraintTask:
    def __init__(
        self, data: Dataset, config: RestraintConfig, max_length: int, weights: Weights
    ) -> None:
        self.data, self.model, self.weights = data, RestraintNet(config), weights
        self.distograms, self.aligner = (
            DistogramStore(data.store, weights),
            NdthreaderAligner(weights, data.store),
        )
        rng, found = np.random.default_rng(0), []
        for part, count in (("train", MOST_ALIGNMENTS), ("val", VALIDATION_ALIGNMENTS)):
            pairs = [pair for pair in data.pairs[part] if longer_side(pair) <= max_length]
            share_out(self.distograms.fill, data.embed(pairs))
            found.append(self.align(choose(pairs, count, rng)))
        self.training, self.validation = found
        if not self.training:
            raise InputError(
                f"no training pair has at most {max_length} residues: raise --max-length"
            )
        self.source = Source(
            by_size(self.training, lambda a: len(a.query)), self.load, CELLS_PER_BATCH
        )
        self.measures = jax.jit(lambda variables, batch: self.terms(variables, batch, None))

    def align(self, names: Sequence[tuple[str, str]]) -> list[Alignment]:
        """With the stored distograms, which saves predicting them again."""

        def encode(query: Protein) -> Prepared[Protein]:
            inputs = from_levels(self.distograms.inputs(query, padded_size(len(query))))
            variables = self.aligner.variables.here()
            return Prepared(
                query,
                jax.device_get(apply_to_one(self.aligner.model, "encode_query", variables, inputs)),
            )

        found = []
        for start in range(0, len(names), AT_ONCE):
            log.info("aligning: %d of %d pairs done", start, len(names))
            queries, templates = (
                [maybe_without_profile(self.data.domains[name].protein) for name in side]
                for side in zip(*names[start : start + AT_ONCE], strict=True)
            )
            sides = spread(encode, queries), self.aligner.encode_templates(templates)
            found += self.aligner.align(list(zip(*sides, strict=True)))
        return found

    def describe(self) -> dict[str, Any]:
        names = [(a.query.name, a.template.name) for a in self.training]
        return {
            "restraints": asdict(self.model.config),
            "pairs": digest(repr(names).encode()),
            "aligner": self.weights.fingerprint("ndthreader"),
        }

    def example(self, alignment: Alignment, size: int) -> Example:
        query, template = (
            self.data.domains[side.name] for side in (alignment.query, alignment.template)
        )
        trace = query.protein.alpha_carbons - query.protein.alpha_carbons.mean(0)
        torsions = np.full((size, 2), np.nan, np.float32)
        if query.torsions is not None:
            torsions[: len(trace)] = query.torsions
        return Example(
            self.distograms.inputs(alignment.query, size),
            guide(alignment, size, template.torsions),
            pad(trace, size),
            pad(frames(trace), size),
            torsions,
        )

    def load(self, alignments: Sequence[Alignment], size: int, rng: np.random.Generator) -> Example:
        return stack([self.example(alignment, size) for alignment in alignments])

    def initialise(self, key: PRNGKeyArray) -> Variables:
        batch = self.source.specimen()
        variables = jax.jit(self.model.init)(key, from_levels(batch.query), batch.guide)
        return {
            **variables,
            "statistics": self.weights.network("distogram").variables["statistics"],
        }

    def terms(
        self, variables: Variables, batch: Example, key: PRNGKeyArray | None
    ) -> dict[str, Array]:
        model = self.model.bind(variables, rngs=None if key is None else {"dropout": key})
        found, mask = model(from_levels(batch.query), batch.guide), mask_of(batch.query.evidence)
        lengths = distances(batch.trace)
        # Near pairs are few, and they settle the local structure.
        weights = mask[:, :, None] * mask[:, None] * (lengths > 1) / (lengths + 4)
        weights /= weights.sum()
        misfit = 2 * jnp.log1p(((lengths - found.centres) / found.scales) ** 2) + jnp.log(
            found.scales
        )
        kappa = jnp.sqrt((found.directions**2).sum(2) + 1e-3)
        norm = kappa + jnp.log(-jnp.expm1(-2 * kappa) / (2 * kappa))
        astray = norm - (found.directions * directions_of(batch.trace, batch.axes)).sum(2)
        known, angles = jnp.isfinite(batch.torsions).all(-1), jnp.nan_to_num(batch.torsions)
        twisted = found.torsions.surprise(angles[..., 0], angles[..., 1])
        return {
            "distances": (weights * misfit).sum(),
            "directions": (weights * astray).sum(),
            "torsions": (known * twisted).sum() / (known.sum() + 50),
        }

    def loss(self, variables: Variables, batch: Example, key: PRNGKeyArray) -> tuple[Array, Terms]:
        terms = self.terms(variables, batch, key)
        return terms["distances"] + 0.4 * terms["directions"] + 0.3 * terms["torsions"], terms

    def validate(self, variables: Variables) -> Mapping[str, float]:
        measured = [
            self.measures(variables, stack([self.example(alignment, size)]))
            for size, alignments in by_size(self.validation, lambda a: len(a.query)).items()
            for alignment in alignments
        ]
        means = stack(measured) if measured else {}
        return {f"validation_{name}": float(values.mean()) for name, values in means.items()}
