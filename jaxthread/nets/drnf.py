"""DRNF (Wu and Xu, 2021): ResNets that give the alignment CRF its scores.

Each protein is encoded on its own, once. A pair then costs a dot product, a few rounds that reward
matches whose contacts agree, and a small 2D ResNet. With `rounds=0` the layout is the paper's.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from Bio.Align import substitution_matrices
from jaxtyping import Array, Float, Int

from jaxthread import crf
from jaxthread.features.inputs import Evidence, QueryInputs, TemplateInputs
from jaxthread.nets.contacts import ContactHead, contact_field, may_touch, observed_contacts
from jaxthread.nets.resnets import GeometryNet, ResNet1D, ResNet2D, dropout, silent_dense
from jaxthread.proteins import AMINO_ACIDS

SECONDARY_STRUCTURE = "HGIEBTS-"
"""DSSP's eight states."""
THREE_STATES = np.eye(3, dtype=np.float32)[[0, 0, 0, 1, 1, 2, 2, 2]]
BURIAL_EDGES = (0.1, 0.4)
"""The relative accessible areas that divide buried, intermediate and exposed."""


@dataclass(frozen=True)
class DrnfConfig:
    width: int = 160
    blocks: int = 4
    geometry_width: int = 96
    geometry_rounds: int = 3
    heads: int = 4
    contact_width: int = 24
    rounds: int = 2
    pair_width: int = 16
    pair_blocks: int = 1
    dropout: float = 0.3


class Encoded(NamedTuple):
    """All that a pair needs from one protein."""

    length: Int[Array, " batch"]
    vectors: Float[Array, "batch residue width"]
    outer: Float[Array, "batch residue pair_width+2"]
    """This side's share of the 2D network's input, then of the two gap emissions."""
    residues: Float[Array, "batch residue 21"]
    profile: Float[Array, "batch residue 2 20"]
    secondary_structure: Float[Array, "batch residue 8"]
    """Logits: predicted for a query, read from the C-alphas for a template. So too `burial`."""
    burial: Float[Array, "batch residue 3"]


class EncodedQuery(NamedTuple):
    chain: Encoded
    contact_logits: Float[Array, "batch residue shell residue"] | None
    """Only training needs these."""
    contact_worth: Float[Array, "batch residue shell residue"]


class EncodedTemplate(NamedTuple):
    chain: Encoded
    atoms: Float[Array, "batch residue 2 3"]


class Scored(NamedTuple):
    scores: Float[Array, "batch query template"]
    options: crf.Options
    """The CRF's keywords for `scores`: lengths, gap emissions and transitions."""
    products: Float[Array, "batch query template"]
    """Scores from the dot product alone, which suit the CRF's default transitions."""
    marginals: Float[Array, "batch query template"]
    relatedness: Float[Array, " batch"]
    """Log-odds of one fold, under the training mix of related and unrelated pairs."""


@cache
def substitution_tables() -> Float[np.ndarray, "4 21 21"]:
    letters = AMINO_ACIDS + "X"
    blosums = [substitution_matrices.load(f"BLOSUM{n}").select(letters) for n in (45, 62, 80)]
    return np.stack([np.diag([1.0] * 20 + [0.0]), *(np.array(b) / 4 for b in blosums)])


def residue_mask(length: Int[Array, " batch"], size: int) -> Float[Array, "batch residue"]:
    return (jnp.arange(size) < length[:, None]).astype(jnp.float32)


def dot(query: Array, template: Array) -> Float[Array, "batch query template"]:
    return jnp.einsum("bic,bjc->bij", query, template)


def pair_features(query: Encoded, template: Encoded) -> list[Array]:
    """The paper's: identity, three BLOSUMs, both profile products, structure and burial."""
    states = [jax.nn.softmax(side.secondary_structure) for side in (query, template)]
    return [
        *(dot(query.residues @ table, template.residues) for table in substitution_tables()),
        *(dot(query.profile[:, :, k], template.profile[:, :, 1 - k]) / 2 for k in range(2)),
        dot(*states),
        dot(*(side @ THREE_STATES for side in states)),
        dot(jax.nn.softmax(query.burial), jax.nn.softmax(template.burial)),
    ]


class EvidenceNet(nn.Module):
    """A learned mix of the language model's layers, with the residues and the profile."""

    width: int
    dropout: float

    @nn.compact
    def __call__(self, evidence: Evidence) -> Float[Array, "batch residue width"]:
        shape = evidence.hidden.shape[2:]
        mean = self.variable("statistics", "mean", jnp.zeros, shape).value
        spread = self.variable("statistics", "spread", jnp.ones, shape).value
        mix = self.param("mix", nn.initializers.constant(shape[0] ** -0.7), shape)
        weights = mix / spread
        mixed = sum((evidence.hidden[:, :, k] - mean[k]) * weights[k] for k in range(shape[0]))
        present = evidence.has_hidden[:, None, None]
        key = self.make_rng("dropout") if self.has_rng("dropout") else None
        language = nn.Dense(self.width)(dropout(jnp.asarray(mixed), self.dropout, key)) * present
        frequencies, log_odds = evidence.profile[:, :, 0], evidence.profile[:, :, 1]
        rest = jnp.concatenate([evidence.residues, frequencies, log_odds / 4], -1)
        return language + nn.Dense(self.width)(rest)


class Readout(nn.Module):
    pair_width: int

    @nn.compact
    def __call__(self, x: Array, evidence: Evidence) -> Encoded:
        small = nn.initializers.variance_scaling(0.1, "fan_in", "normal")
        sizes = np.cumsum([x.shape[-1], self.pair_width + 2, len(SECONDARY_STRUCTURE), 3])
        vectors, outer, states, burial = jnp.split(
            nn.Dense(int(sizes[-1]), kernel_init=small)(x), sizes[:-1], axis=-1
        )
        return Encoded(
            evidence.length, vectors, outer, evidence.residues, evidence.profile, states, burial
        )


class Drnf(nn.Module):
    """Pass a "dropout" key to train with dropout."""

    config: DrnfConfig

    def setup(self) -> None:
        config = self.config
        self.evidence = EvidenceNet(config.width, config.dropout)
        self.geometry = GeometryNet(config.geometry_width, config.geometry_rounds)
        self.from_geometry = nn.Dense(config.width)
        self.contacts = ContactHead(config.contact_width)
        self.trunk = ResNet1D(config.blocks)
        self.query_readout = Readout(config.pair_width)
        self.template_readout = Readout(config.pair_width)

    def __call__(self, query: QueryInputs, template: TemplateInputs) -> Scored:
        return self.score(self.encode_query(query), self.encode_template(template))

    def encode_query(self, inputs: QueryInputs) -> EncodedQuery:
        evidence = inputs.evidence
        mask = residue_mask(evidence.length, evidence.residues.shape[1])
        logits, worth = jnp.split(self.contacts(inputs.attention.astype(jnp.float32)), 2, axis=2)
        touching = may_touch(mask)
        x = self.trunk(
            self.evidence(evidence), mask, nn.sigmoid(logits[:, :, 0]) * touching[:, :, 0]
        )
        return EncodedQuery(self.query_readout(x, evidence), logits, worth * touching)

    def encode_template(self, inputs: TemplateInputs) -> EncodedTemplate:
        evidence, atoms = inputs.evidence, jnp.asarray(inputs.geometry.atoms)
        mask = residue_mask(evidence.length, evidence.residues.shape[1])
        x = self.evidence(evidence) + self.from_geometry(self.geometry(inputs.geometry))
        x = self.trunk(x, mask, observed_contacts(atoms, mask)[:, :, 0])
        return EncodedTemplate(self.template_readout(x, evidence), atoms)

    @nn.compact
    def score(self, query: EncodedQuery, template: EncodedTemplate) -> Scored:
        config, sides = self.config, (query.chain, template.chain)
        lengths: crf.Options = {
            "query_lengths": sides[0].length,
            "template_lengths": sides[1].length,
        }
        rows, columns = (residue_mask(side.length, side.vectors.shape[1]) for side in sides)
        split = (jnp.split(side.vectors, config.heads, axis=-1) for side in sides)
        heads = [dot(*pair) * 4 * config.width**-0.5 for pair in zip(*split, strict=True)]
        scores = products = jnp.asarray(sum(heads))
        maps = [*heads, *pair_features(*sides)]

        if config.rounds:
            contacts = observed_contacts(template.atoms, columns)
            kept = self.param("kept", nn.initializers.constant(0.8), ())

            def refine(matches: Array, worth: Array, base: Array) -> Array:
                return base + contact_field(worth, contacts, matches) / 8

            # The rounds share their weights, so training need only differentiate the last.
            frozen = jax.lax.stop_gradient((query.contact_worth, kept * products))
            matches = jax.lax.fori_loop(
                1,
                config.rounds,
                lambda _, matches: crf.marginals(refine(matches, *frozen), **lengths),
                crf.marginals(jax.lax.stop_gradient(products), **lengths),
            )
            scores = refine(matches, query.contact_worth, kept * products)
            maps += [scores, matches]

        outer = sides[0].outer[:, :, None] + sides[1].outer[:, None]
        x = nn.Dense(config.pair_width)(jnp.stack(maps, -1)) + outer[..., :-2]
        x = ResNet2D(config.pair_blocks)(x, rows[:, :, None] * columns[:, None])
        emissions = silent_dense(3)(x)
        scores = scores + emissions[..., 0]
        table = np.array(crf.TRANSITIONS) + self.param("transitions", nn.initializers.zeros, (3, 3))
        options: crf.Options = {
            **lengths,
            "gaps": emissions[..., 1:] + outer[..., -2:],
            "transitions": table,
        }

        marginals = crf.marginals(scores, **options)
        fixed = jax.lax.stop_gradient(marginals)
        matched = fixed.sum((1, 2)) + 1
        means = [(fixed * values).sum((1, 2)) / matched for values in (fixed, scores, products)]
        summary = [
            *means,
            jnp.log(matched / 100),
            matched / jnp.minimum(rows.sum(1), columns.sum(1)),
        ]
        pooled = jnp.einsum("bij,bijc->bc", fixed, x) / matched[:, None]
        hidden = nn.relu(nn.Dense(32)(jnp.column_stack([*summary, pooled])))
        return Scored(scores, options, products, marginals, nn.Dense(1)(hidden)[:, 0])
