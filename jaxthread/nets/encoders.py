"""The per-protein networks that DRNF, NDThreader and the search's screen each have a copy of."""

from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxthread.features.inputs import Evidence, StructureArrays
from jaxthread.features.shape import Shape, shape_of
from jaxthread.nets.contacts import observed_contacts
from jaxthread.nets.resnets import GeometryNet, ResNet1D, dropout, residue_mask

PARTS = ("evidence", "geometry", "from_geometry", "from_distogram", "trunk")
"""The submodules of `Encoders`, by which one network's training can start from another's."""


@dataclass(frozen=True)
class EncoderConfig:
    width: int = 160
    blocks: int = 4
    geometry_width: int = 96
    geometry_rounds: int = 3
    dropout: float = 0.3
    template_language: bool = True
    """Whether an aligner was trained to read the language model on the template's side too."""


def mask_of(evidence: Evidence) -> Float[Array, "batch residue"]:
    return residue_mask(evidence.length, evidence.residues.shape[1])


class EvidenceNet(nn.Module):
    """A learned mix of the language model's layers, with the residues and the profile."""

    width: int
    dropout: float

    @nn.compact
    def __call__(self, evidence: Evidence) -> Float[Array, "batch residue width"]:
        frequencies, log_odds = evidence.profile[:, :, 0], evidence.profile[:, :, 1]
        rest = jnp.concatenate([evidence.residues, frequencies, log_odds / 4], -1)
        from_language, from_rest = nn.Dense(self.width), nn.Dense(self.width)
        if evidence.hidden is None:
            return from_rest(rest)
        shape = evidence.hidden.shape[2:]
        mean = self.variable("statistics", "mean", jnp.zeros, shape).value
        spread = self.variable("statistics", "spread", jnp.ones, shape).value
        mix = self.param("mix", nn.initializers.constant(shape[0] ** -0.7), shape)
        weights = mix / spread
        mixed = sum((evidence.hidden[:, :, k] - mean[k]) * weights[k] for k in range(shape[0]))
        key = self.make_rng("dropout") if self.has_rng("dropout") else None
        return from_language(dropout(jnp.asarray(mixed), self.dropout, key)) + from_rest(rest)


class Encoders(nn.Module):
    """Both sides share `evidence` and `trunk`. Pass a "dropout" key to train with dropout."""

    config: EncoderConfig

    def setup(self) -> None:
        config = self.config
        self.evidence = EvidenceNet(config.width, config.dropout)
        self.geometry = GeometryNet(config.geometry_width, config.geometry_rounds)
        self.from_geometry = nn.Dense(config.width)
        self.trunk = ResNet1D(config.blocks)

    def template_features(self, template: StructureArrays) -> tuple[Array, Shape]:
        """Each residue's features, and the shape that they were made from."""
        shape = jax.vmap(shape_of)(template.alpha_carbons, template.length)
        evidence = template.evidence()
        x = self.evidence(evidence) + self.from_geometry(self.geometry(shape))
        mask = mask_of(evidence)
        return self.trunk(x, mask, observed_contacts(shape.atoms, mask)[:, :, 0]), shape
