"""NDThreader's second stage (Wu and Xu, 2021), as one network that is trained end to end.

The paper alternates ADMM on a fixed potential with a ResNet that refines its alignment. Here the
CRF's marginals stand in for the alignment and the potential is learned from the distogram, so the
gradient passes through every round.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxthread import crf
from jaxthread.features.inputs import DistanceInputs, Evidence, StructureArrays
from jaxthread.features.shape import distances
from jaxthread.nets.contacts import (
    ALPHA,
    BETA,
    may_touch,
    one_sided_field,
    separation_classes,
)
from jaxthread.nets.encoders import EncoderConfig, Encoders, mask_of
from jaxthread.nets.pairs import (
    Scored,
    lattice_of,
    pair_head,
    product_heads,
    sequence_features,
)
from jaxthread.nets.resnets import residue_mask, silent_dense, small_dense
from jaxthread.runtime.programs import returned
from jaxthread.values.distances import CONTACT_BINS

SHELLS = (
    (ALPHA, 5.0, 1.2),
    (BETA, 5.0, 1.8),
    (BETA, 8.0, 2.0),
    (ALPHA, 10.5, 2.2),
    (BETA, 13.5, 2.8),
    (ALPHA, 19.0, 4.0),
    (ALPHA, 7.3, 1.4),
    (BETA, 11.0, 1.8),
    (ALPHA, 14.5, 2.5),
)
"""The atom, radius and thickness, in angstroms, of the shells that a template's distances fill."""
NEARBY = (-5, -4, -3, -2, 2, 3, 4, 5)


@dataclass(frozen=True)
class NdthreaderConfig(EncoderConfig):
    dropout: float = 0.4
    vector_width: int = 96
    heads: int = 4
    rounds: int = 3
    pair_width: int = 24
    pair_blocks: int = 1
    dilated: bool = False
    shells: int = 6
    """The first so many of `SHELLS`."""
    potential_width: int = 24


@returned
class Chain(NamedTuple):
    length: Int[Any, " batch"]
    vectors: Float[Any, "batch residue width"]
    residues: Float[Any, "batch residue 21"]
    profile: Float[Any, "batch residue 2 20"]

    def mask(self) -> Float[Array, "batch residue"]:
        return residue_mask(self.length, self.vectors.shape[1])


@returned
class Query(NamedTuple):
    chain: Chain
    worth: Float[Any, "batch residue shell residue"]
    """The potential: what it gains to match two residues to two that lie in each shell."""
    contacts: Float[Any, "batch residue residue"]


@returned
class Structure(NamedTuple):
    chain: Chain
    atoms: Float[Any, "batch residue 2 3"]


class Aligned(NamedTuple):
    """An alignment, hard or soft, and each cell's gain from the matches after it and before it."""

    matches: Float[Array, "batch query template"]
    after: Float[Array, "batch query template"]
    before: Float[Array, "batch query template"]

    @classmethod
    def of(cls, matches: Array, query: Query, shells: Array) -> "Aligned":
        fields = (one_sided_field(query.worth, shells, matches, sign) / 8 for sign in (1, -1))
        return cls(matches, *fields)


def chain_of(evidence: Evidence, vectors: Any) -> Chain:
    return Chain(evidence.length, vectors, evidence.residues, evidence.profile)


def shells_of(template: Structure, count: int) -> Float[Array, "batch residue shell residue"]:
    by_atom = [distances(template.atoms[:, :, atom]) for atom in (ALPHA, BETA)]
    # The wide shells hold many more residues, each of which says less.
    bumps = [
        jnp.exp(-(((by_atom[atom] - radius) / thickness) ** 2)) * (5 / radius) ** 1.5
        for atom, radius, thickness in SHELLS[:count]
    ]
    return jnp.stack(bumps, axis=2) * may_touch(template.chain.mask())


def contacts_of(distogram: Array, mask: Array) -> Float[Array, "batch residue residue"]:
    """The probability of lying within 9 angstroms, which is about a template's usual contact."""
    return sum(distogram[..., k] for k in range(CONTACT_BINS + 1)) * may_touch(mask)[:, :, 0]


def rooted(distogram: Array) -> Array:
    """Keeps small probabilities apart. A bare root's gradient at zero would be infinite."""
    return 2 * jnp.sqrt(distogram + 1e-7)


def surroundings(
    distogram: Float[Array, "batch residue residue channel"], mask: Float[Array, "batch residue"]
) -> Float[Array, "batch residue feature"]:
    """Each residue's distances to its neighbours on the chain, and its count in each near bin."""
    size = mask.shape[1]
    residue = np.arange(size)[:, None]
    nearby = (residue + NEARBY).clip(0, size - 1)
    present = mask[:, nearby] * (nearby == residue + NEARBY)
    local = distogram[:, residue, nearby] * present[..., None]
    counts = jnp.einsum("bij,bijc->bic", may_touch(mask)[:, :, 0], distogram[..., :13])
    return jnp.concatenate([2 * local.reshape(*mask.shape, -1), jnp.sqrt(counts + 0.01) - 1.5], -1)


class Potential(nn.Module):
    width: int
    shells: int

    @nn.compact
    def __call__(self, distogram: Array, x: Array) -> Float[Array, "batch residue shell residue"]:
        apart = separation_classes(x.shape[1])
        apart = jnp.broadcast_to(apart, (len(x), *apart.shape))
        h = nn.Dense(self.width, use_bias=False)(jnp.concatenate([rooted(distogram), apart], -1))
        h = nn.relu(h + small_dense(self.width)(x)[:, None])
        return small_dense(self.shells)(h).swapaxes(2, 3)


class DistanceEncoders(Encoders):
    """The query's side reads its distogram, as the template's reads its geometry."""

    def setup(self) -> None:
        super().setup()
        self.from_distogram = silent_dense(self.config.width)

    def query_features(self, inputs: DistanceInputs) -> tuple[Array, Array]:
        """Each residue's features, and the contacts that they were passed along."""
        mask, distogram = mask_of(inputs.evidence), inputs.distogram.astype(jnp.float32)
        contacts = contacts_of(distogram, mask)
        x = self.evidence(inputs.evidence) + self.from_distogram(surroundings(distogram, mask))
        return self.trunk(x, mask, contacts), contacts


class Ndthreader(DistanceEncoders):
    config: NdthreaderConfig

    def setup(self) -> None:
        super().setup()
        config = self.config
        self.potential = Potential(config.potential_width, config.shells)
        self.query_readout = small_dense(config.vector_width)
        self.template_readout = small_dense(config.vector_width)
        self.schedule = self.param("schedule", nn.initializers.zeros, (config.rounds - 1, 2))

    def __call__(
        self,
        query: DistanceInputs,
        template: StructureArrays,
        constraints: crf.Options | None = None,
    ) -> Scored:
        return self.score(self.encode_query(query), self.encode_template(template), constraints)

    def encode_query(self, inputs: DistanceInputs) -> Query:
        x, contacts = self.query_features(inputs)
        worth = self.potential(inputs.distogram.astype(jnp.float32), x)
        worth *= may_touch(mask_of(inputs.evidence))
        return Query(chain_of(inputs.evidence, self.query_readout(x)), worth, contacts)

    def encode_template(self, template: StructureArrays) -> Structure:
        x, shape = self.template_features(template)
        return Structure(chain_of(template.evidence(), self.template_readout(x)), shape.carbons)

    def score(
        self, query: Query, template: Structure, constraints: crf.Options | None = None
    ) -> Scored:
        """Marginals from the dot product; rounds that add their field; and the refiner."""
        lattice = lattice_of(query.chain, template.chain, constraints)
        products = sum(product_heads(query.chain.vectors, template.chain.vectors, 1))
        shells = shells_of(template, self.config.shells)

        def one_round(last: Aligned, factors: Array) -> tuple[Aligned, None]:
            scores = factors[0] * products + factors[1] * (last.after + last.before)
            return Aligned.of(crf.marginals(scores, **lattice), query, shells), None

        # The first round is in the loop too, with no field, so that its code is compiled once.
        first, later = np.array([[1, 0], [0.7, 1]], np.float32)
        factors = jnp.vstack([first, jnp.exp(self.schedule) * later])
        aligned, _ = jax.lax.scan(one_round, Aligned(*[jnp.zeros_like(products)] * 3), factors)
        return self.refine(query, template, aligned, lattice)

    @nn.compact
    def refine(
        self, query: Query, template: Structure, aligned: Aligned, lattice: crf.Options
    ) -> Scored:
        """New emissions from an alignment, the first scores and the field."""
        config, sides = self.config, (query.chain, template.chain)
        rows, columns = (side.mask() for side in sides)
        heads = product_heads(sides[0].vectors, sides[1].vectors, config.heads)
        products, shells = jnp.asarray(sum(heads)), shells_of(template, self.config.shells)
        matches, *fields = aligned
        field = fields[0] + fields[1]
        scores = self.param("kept", nn.initializers.constant(0.7), ()) * products + field

        def share(side: Chain, contacts: Array, axis: int) -> tuple[Array, Array]:
            """A side's part of the 2D input, and the share of its contacts that are aligned."""
            used = matches.sum(axis)
            found, total = (jnp.einsum("bik,bk->bi", contacts, w) for w in (used, side.mask()))
            fit = (matches * field).sum(axis)
            known = jnp.stack([used, found / 6, (total - found) / 6, fit], -1)
            outer = nn.Dense(config.pair_width + 2)(jnp.concatenate([side.vectors, known], -1))
            return outer / 2, (used * total).sum(1) / ((side.mask() * total).sum(1) + 1)

        by_row, query_covered = share(sides[0], query.contacts, 2)
        by_column, template_covered = share(sides[1], shells[:, :, 1] + shells[:, :, 2], 1)
        outer = by_row[:, :, None] + by_column[:, None]
        maps = [
            *heads,
            *sequence_features(*sides),
            *fields,
            2 * matches,
            jnp.log(matches + 1e-3) / 4,
        ]
        mask = rows[:, :, None] * columns[:, None]
        refined = pair_head(self, scores, maps, outer, mask, lattice, 1 / 4, config.dilated)
        matched, means = refined.summary(products, field)
        shares = [matched / side.length for side in sides]
        sizes = [
            jnp.log(matched / 100),
            jnp.maximum(*shares),
            jnp.maximum(query_covered, template_covered),
        ]
        return refined.judged(products, [*means, *sizes], 64)
