"""The paper's third stage: from a template and the query's own distogram, restraints for a model.

Each is a smooth distribution of a few parameters, which serves as a potential with no spline. A
distance's centre is a gated mix of the template's and the distogram's, so a close template is
copied exactly, at any range.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxthread.features.aligned_template import AlignedTemplate
from jaxthread.features.inputs import DistanceInputs
from jaxthread.features.shape import distances, inner
from jaxthread.nets.contacts import separations
from jaxthread.nets.distogram import TRACE_EDGES
from jaxthread.nets.encoders import EvidenceNet, mask_of
from jaxthread.nets.ndthreader import contacts_of, rooted, surroundings
from jaxthread.nets.patches import PatchConfig, PatchNet
from jaxthread.nets.resnets import ResNet1D, small_dense
from jaxthread.runtime.programs import returned
from jaxthread.values.distances import BINS, binned

TRACE_CENTRES = np.array([5.0, 6.2, 8.0, 10.5, 14.0, 18.0, 23.0, 33.0], np.float32)
NEAREST = np.array([0.0, 3.8, 6.1], np.float32)
"""Mean distances at separations of 0, 1 and 2, which the distogram leaves out."""
BASINS = np.radians(
    [
        *((-63, -42), (-66, -22), (-90, -3), (-110, 12), (-85, -35), (-112, -35)),
        *((-62, 140), (-78, 160), (-86, 125), (-115, 128), (-135, 150), (-155, 162), (-110, 160)),
        *((-135, 80), (-85, 78), (-90, -175), (57, 40), (85, 2), (85, 178), (60, -130), (175, 180)),
    ]
).astype(np.float32)
"""Phi and psi of the Ramachandran plot's well-filled places. The last four are glycine's."""
LEAST_CONCENTRATION = 12
"""So that no basin spreads into the forbidden parts of the plot."""


@dataclass(frozen=True)
class RestraintConfig(PatchConfig):
    width: int = 96
    blocks: int = 4
    pair_width: int = 48
    pair_blocks: int = 3
    dropout: float = 0.3


@returned
class Torsions(NamedTuple):
    """For each residue, a mixture of von Mises distributions about `BASINS`."""

    log_weights: Float[Any, "*batch residue basin"]
    concentrations: Float[Any, "*batch residue basin 2"]

    def surprise(self, phi: Array, psi: Array) -> Array:
        """The negative log-density. The angles may have more leading axes."""
        kappa = self.concentrations
        fits = sum(
            kappa[..., k]
            * (
                jnp.cos(angle)[..., None] * np.cos(BASINS[:, k])
                + jnp.sin(angle)[..., None] * np.sin(BASINS[:, k])
                - 1
            )
            for k, angle in enumerate((phi, psi))
        )
        norms = jnp.log(jax.scipy.special.i0e(kappa)).sum(-1)
        return -jax.nn.logsumexp(self.log_weights - norms + fits, -1)


@returned
class Restraints(NamedTuple):
    """Between C-alphas."""

    centres: Float[Any, "*batch residue residue"]
    scales: Float[Any, "*batch residue residue"]
    """A distance's density is proportional to `(1 + ((d - centre) / scale)^2)^-2`."""
    directions: Float[Any, "*batch residue 3 residue"]
    """From i towards j, in i's frame: a von Mises-Fisher mean times its concentration."""
    torsions: Torsions


def directions_of(
    trace: Float[Array, "batch residue 3"], axes: Float[Array, "batch residue 3 3"]
) -> Float[Array, "batch residue 3 residue"]:
    along = inner(axes[:, :, :, None], (trace[:, None] - trace[:, :, None])[:, :, None])
    return along / (distances(trace)[:, :, None] + 0.01)


class RestraintNet(nn.Module):
    """Pass a "dropout" key to train with dropout."""

    config: RestraintConfig

    @nn.compact
    def __call__(self, query: DistanceInputs, template: AlignedTemplate) -> Restraints:
        config, mask = self.config, mask_of(query.evidence)
        distogram, apart = query.distogram.astype(jnp.float32), separations(mask.shape[1])
        x = EvidenceNet(config.width, config.dropout, name="evidence")(query.evidence)
        x += nn.Dense(config.width)(
            jnp.concatenate([surroundings(distogram, mask) / 2, template.features], -1)
        )
        x = ResNet1D(config.blocks)(x, mask, contacts_of(distogram, mask))

        trust = template.confidence[:, :, None] * template.confidence[:, None]
        aligned, copied = trust > 0, distances(template.trace)
        predicted = jnp.where(
            abs(apart) < 3,
            jnp.asarray(NEAREST)[abs(apart).clip(max=2)],
            distogram[..., BINS:] @ TRACE_CENTRES,
        )
        towards = directions_of(template.trace, template.axes) * aligned[:, :, None]
        agreement = (binned(copied, TRACE_EDGES, 0.5) * distogram[..., BINS:]).sum(-1)
        of_template = [
            1,
            2 * trust,
            copied / 15,
            8 / (copied + 2),
            jnp.tanh((copied - predicted) / 4),
            2 * agreement,
        ]
        of_chain = [
            jnp.sign(apart),
            jnp.log1p(abs(apart)) / 3,
            *(abs(apart) == k for k in (1, 2, 3)),
        ]
        maps = [
            *(aligned * m for m in of_template),
            *(towards[:, :, k] for k in range(3)),
            *of_chain,
        ]
        cells = jnp.concatenate(
            [
                jnp.stack(jnp.broadcast_arrays(*maps), -1),
                rooted(distogram) * (abs(apart) > 2)[..., None],
            ],
            -1,
        )
        h = PatchNet(config)(cells, x, mask)
        h = nn.relu(h + small_dense(h.shape[-1])(x)[:, :, None])

        outputs = jnp.moveaxis(small_dense(7)(h), -1, 0)
        gate, stretch, spread = (one + one.swapaxes(1, 2) for one in outputs[:3])
        gate = aligned * nn.sigmoid(gate + 1)
        centres = gate * copied + (1 - gate) * predicted * jnp.exp(stretch / 4)
        directions = 3 * jnp.exp(outputs[3].clip(max=4))[:, :, None] * towards + 4 * jnp.moveaxis(
            outputs[4:], 0, 2
        )

        sharpness = self.param("sharpness", nn.initializers.constant(0.5), BASINS.shape)
        concentrations = LEAST_CONCENTRATION + jnp.exp(4 * sharpness + small_dense(1)(x)[..., None])
        torsions = Torsions(jax.nn.log_softmax(nn.Dense(len(BASINS))(x)), concentrations)
        return Restraints(centres, 0.05 + 3 * jnp.exp(spread), directions, torsions)
