"""DRNF (Wu and Xu, 2021): ResNets that give the alignment CRF its scores.

Each protein is encoded on its own, once. A pair then costs a dot product, a few rounds that reward
matches whose contacts agree, and a small 2D ResNet. With `rounds=0` the layout is the paper's.
"""

from dataclasses import dataclass
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxthread import crf
from jaxthread.features.inputs import Evidence, QueryInputs, StructureArrays
from jaxthread.nets.contacts import ContactHead, contact_field, may_touch, observed_contacts
from jaxthread.nets.encoders import EncoderConfig, Encoders, mask_of
from jaxthread.nets.pairs import (
    Scored,
    lattice_of,
    pair_head,
    product_heads,
    sequence_features,
)
from jaxthread.nets.resnets import dot, residue_mask, small_dense
from jaxthread.runtime.programs import returned

SECONDARY_STRUCTURE = "HGIEBTS-"
"""DSSP's eight states."""
THREE_STATES = np.eye(3, dtype=np.float32)[[0, 0, 0, 1, 1, 2, 2, 2]]
MIXTURES = 16
"""It reads the first so many of the attention's, which were fitted before any network."""
BURIAL_EDGES = (0.1, 0.4)
"""The relative accessible areas that divide buried, intermediate and exposed."""


@dataclass(frozen=True)
class DrnfConfig(EncoderConfig):
    heads: int = 4
    contact_width: int = 24
    rounds: int = 2
    pair_width: int = 16
    pair_blocks: int = 1


@returned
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


@returned
class EncodedQuery(NamedTuple):
    chain: Encoded
    contact_logits: Float[Array, "batch residue shell residue"] | None
    """Only training needs these."""
    contact_worth: Float[Array, "batch residue shell residue"]


@returned
class EncodedTemplate(NamedTuple):
    chain: Encoded
    atoms: Float[Array, "batch residue 2 3"]


def pair_features(query: Encoded, template: Encoded) -> list[Array]:
    """The paper's: identity, three BLOSUMs, both profile products, structure and burial."""
    states = [jax.nn.softmax(side.secondary_structure) for side in (query, template)]
    return [
        *sequence_features(query, template),
        dot(*states),
        dot(*(side @ THREE_STATES for side in states)),
        dot(jax.nn.softmax(query.burial), jax.nn.softmax(template.burial)),
    ]


class Readout(nn.Module):
    pair_width: int

    @nn.compact
    def __call__(self, x: Array, evidence: Evidence) -> Encoded:
        sizes = np.cumsum([x.shape[-1], self.pair_width + 2, len(SECONDARY_STRUCTURE), 3])
        vectors, outer, states, burial = jnp.split(
            small_dense(int(sizes[-1]))(x), sizes[:-1], axis=-1
        )
        return Encoded(
            evidence.length, vectors, outer, evidence.residues, evidence.profile, states, burial
        )


class Drnf(Encoders):
    config: DrnfConfig

    def setup(self) -> None:
        super().setup()
        self.contacts = ContactHead(self.config.contact_width)
        self.query_readout = Readout(self.config.pair_width)
        self.template_readout = Readout(self.config.pair_width)

    def __call__(self, query: QueryInputs, template: StructureArrays) -> Scored:
        return self.score(self.encode_query(query), self.encode_template(template))

    def encode_query(self, inputs: QueryInputs) -> EncodedQuery:
        evidence, mask = inputs.evidence, mask_of(inputs.evidence)
        attention = inputs.attention[..., :MIXTURES].astype(jnp.float32)
        logits, worth = jnp.split(self.contacts(attention), 2, axis=2)
        touching = may_touch(mask)
        x = self.trunk(
            self.evidence(evidence), mask, nn.sigmoid(logits[:, :, 0]) * touching[:, :, 0]
        )
        return EncodedQuery(self.query_readout(x, evidence), logits, worth * touching)

    def encode_template(self, template: StructureArrays) -> EncodedTemplate:
        x, shape = self.template_features(template)
        return EncodedTemplate(self.template_readout(x, template.evidence()), shape.atoms)

    @nn.compact
    def score(
        self, query: EncodedQuery, template: EncodedTemplate, constraints: crf.Options | None = None
    ) -> Scored:
        config, sides = self.config, (query.chain, template.chain)
        lattice = lattice_of(*sides, constraints)
        rows, columns = (residue_mask(side.length, side.vectors.shape[1]) for side in sides)
        heads = product_heads(sides[0].vectors, sides[1].vectors, config.heads)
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
                lambda _, matches: crf.marginals(refine(matches, *frozen), **lattice),
                crf.marginals(jax.lax.stop_gradient(products), **lattice),
            )
            scores = refine(matches, query.contact_worth, kept * products)
            maps += [scores, matches]

        outer = sides[0].outer[:, :, None] + sides[1].outer[:, None]
        refined = pair_head(self, scores, maps, outer, rows[:, :, None] * columns[:, None], lattice)
        matched, means = refined.summary(products)
        shorter = jnp.minimum(rows.sum(1), columns.sum(1))
        return refined.judged(products, [*means, jnp.log(matched / 100), matched / shorter], 32)
