"""Training the restraint network on the aligner's own alignments, errors included."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jaxthread import crf
from jaxthread.aligners.compiled import CUT, partners_of
from jaxthread.features.aligned_template import AlignedTemplate, Pairing, aligned_template
from jaxthread.features.inputs import DistanceInputs
from jaxthread.features.shape import distances, padded_frames
from jaxthread.io.weights import Weights
from jaxthread.nets.loss import weighted
from jaxthread.nets.ndthreader import Ndthreader
from jaxthread.nets.restraints import RestraintConfig, RestraintNet, directions_of
from train.aligning import PairTask
from train.dataset import Dataset
from train.distogram import CELLS_PER_BATCH
from train.samples import counted_pairs
from train.task import FROZEN, Choices, Terms, Variables
from train.template_sets import Several, TemplateSets

LOSS_WEIGHTS = {"distances": 1.0, "directions": 0.4, "torsions": 0.3}


class RestraintTask(PairTask):
    """The aligner runs inside the step, and its marginals stand for the confidence."""

    CELLS_PER_BATCH = CELLS_PER_BATCH
    FEWEST_PAIRS = 1
    DECOYS = 0
    BATCHES = TemplateSets

    def __init__(
        self, data: Dataset, config: RestraintConfig, choices: Choices, weights: Weights
    ) -> None:
        super().__init__(data, RestraintNet(config), choices, weights)
        self.fresh = jax.jit(
            lambda key, frozen, batch: self.model.init(key, *self.inputs(frozen, batch))
        )

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"aligner": self.features.weights.fingerprint("ndthreader")}

    def inputs(
        self, variables: Variables, batch: Several
    ) -> tuple[DistanceInputs, AlignedTemplate]:
        query = self.features.read(self.frozen(variables), batch.query)
        config = self.features.weights.network("ndthreader").config
        aligner = Ndthreader(config).bind(variables[FROZEN]["ndthreader"])
        encoded = jax.tree.map(
            lambda a: jnp.repeat(a, batch.given.shape[1], 0), aligner.encode_query(query)
        )
        templates, torsions, given = jax.tree.map(
            lambda a: jax.lax.collapse(a, 0, 2), (batch.templates, batch.torsions, batch.given)
        )
        scored = aligner.score(encoded, aligner.encode_template(templates))
        matches = crf.max_accuracy_path(scored.marginals, CUT).matches * given[:, None, None]
        confidence = (matches * scored.marginals).sum(-1)
        pairing = Pairing(partners_of(matches), confidence, jax.nn.sigmoid(scored.relatedness))
        aligned = jax.vmap(aligned_template)(
            encoded.chain.residues, encoded.chain.length, templates, torsions, pairing
        )
        return query, jax.tree.map(lambda a: a.reshape(*batch.given.shape, *a.shape[1:]), aligned)

    def initialise(self, key: PRNGKeyArray) -> Variables:
        weights = self.features.weights
        aligner = {"ndthreader": weights.network("ndthreader").variables}
        frozen = {FROZEN: self.features.frozen() | aligner}
        params = self.fresh(key, frozen, self.source.specimen())["params"]
        statistics = weights.network("distogram").variables["statistics"]
        return {"params": params, "statistics": statistics, **frozen}

    def terms(
        self, variables: Variables, batch: Several, key: PRNGKeyArray | None
    ) -> dict[str, Array]:
        model = self.model.bind(variables, rngs=None if key is None else {"dropout": key})
        found, truth = model(*self.inputs(variables, batch)), batch.truth
        trace = truth.carbons[:, :, 0]
        lengths = distances(trace)
        # Near pairs are few, and they settle the local structure.
        weights = counted_pairs(truth) * (lengths > 1) / (lengths + 4)
        weights /= weights.sum((1, 2), keepdims=True) * len(weights) + 1e-6
        misfit = 2 * jnp.log1p(((lengths - found.centres) / found.scales) ** 2) + jnp.log(
            found.scales
        )

        kappa = jnp.sqrt((found.directions**2).sum(2) + 1e-3)
        norm = kappa + jnp.log(-jnp.expm1(-2 * kappa) / (2 * kappa))
        axes = jax.vmap(padded_frames)(trace, batch.query.arrays.length)
        astray = norm - (found.directions * directions_of(trace, axes)).sum(2)
        loose = jnp.pad(truth.disordered, [(0, 0), (1, 1)])
        has_frame = ~(loose[:, :-2] | loose[:, 1:-1] | loose[:, 2:])

        known, angles = jnp.isfinite(truth.torsions).all(-1), jnp.nan_to_num(truth.torsions)
        twisted = found.torsions.surprise(angles[..., 0], angles[..., 1])
        return {
            "distances": (weights * misfit).sum(),
            "directions": (weights * has_frame[..., None] * astray).sum(),
            "torsions": (known * twisted).sum() / (known.sum() + 50),
        }

    def loss(self, variables: Variables, batch: Several, key: PRNGKeyArray) -> tuple[Array, Terms]:
        terms = self.terms(variables, batch, key)
        return weighted(terms, LOSS_WEIGHTS), terms

    def measure(self, variables: Variables, batch: Several) -> dict[str, Array]:
        return self.terms(variables, batch, None)
