"""The paper's third stage: from templates and the query's own distogram, restraints for a model.

Each is a smooth distribution of a few parameters, which serves as a potential with no spline. A
distance's centre is a gated mix of the templates' and the distogram's, so a close template is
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
MOST_COUNTED = 4
"""Training has up to so many templates at once."""


@dataclass(frozen=True)
class RestraintConfig(PatchConfig):
    width: int = 96
    blocks: int = 4
    pair_width: int = 48
    pair_blocks: int = 3
    dropout: float = 0.3
    judge_width: int = 0
    """With none, it has no way to weigh several templates but the aligner's confidence."""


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
    trace: Float[Array, "*batch residue 3"], axes: Float[Array, "*batch residue 3 3"]
) -> Float[Array, "*batch residue 3 residue"]:
    offsets = trace[..., None, :, :] - trace[..., None, :]
    along = inner(axes[..., None, :], offsets[..., None, :, :])
    return along / (distances(trace)[..., None, :] + 0.01)


def shares_of(votes: Float[Array, "batch template *cell"]) -> Array:
    return votes / votes.sum(1, keepdims=True).clip(1e-12)


def mixed(shares: Float[Array, "batch template *cell"], values: Array) -> Array:
    """The templates' mean, as slices: XLA's CPU backend is slow to reduce a middle axis."""
    shares = shares.reshape(*shares.shape, *[1] * (values.ndim - shares.ndim))
    return jnp.asarray(sum(shares[:, k] * values[:, k] for k in range(shares.shape[1])))


class ResidueJudge(nn.Module):
    """Whom to trust where. Every template passes through the same layers, so any number may."""

    width: int

    @nn.compact
    def __call__(self, x: Array, features: Array, mask: Array, contacts: Array) -> list[Array]:
        """What it makes of each template's residues, and a factor for their votes."""
        y = nn.Dense(4 * self.width)(features) + nn.Dense(4 * self.width)(x)[:, None]
        beside = (jnp.repeat(a, y.shape[1], 0) for a in (mask, contacts))
        y = ResNet1D(2)(jax.lax.collapse(y, 0, 2), *beside).reshape(y.shape)
        return [y, jnp.exp(3 * jnp.tanh(small_dense(1)(y)[..., 0] / 3))]


class CellJudge(nn.Module):
    """The same for each pair of residues."""

    width: int

    def setup(self) -> None:
        self.own, self.sides = nn.Dense(self.width), small_dense(2 * self.width)
        self.wanted = small_dense(self.width)

    def cells(self, y: Array, maps: Array, dissent: Array) -> Array:
        """`dissent` is each template's distance less the mean of all."""
        rows, columns = jnp.split(self.sides(y), 2, -1)
        against = jnp.stack([jnp.tanh(dissent / 3), jnp.log1p(abs(dissent))], -1)
        own = self.own(jnp.concatenate([maps, against], -1))
        return nn.relu(own + rows[:, :, :, None] + columns[:, :, None])

    def votes(self, cells: Array, h: Array) -> Float[Array, "batch template residue residue"]:
        """A factor for each template's, now that the whole map has been read."""
        fits = (cells * self.wanted(h)[:, None]).sum(-1)
        return jnp.exp(5 * jnp.tanh((fits + fits.mT) / 5))


class RestraintNet(nn.Module):
    """The templates' arrays have an axis of templates after the batch's. One with no aligned
    residue changes nothing. Pass a "dropout" key to train with dropout."""

    config: RestraintConfig

    @nn.compact
    def __call__(self, query: DistanceInputs, templates: AlignedTemplate) -> Restraints:
        config, mask = self.config, mask_of(query.evidence)
        distogram, apart = query.distogram.astype(jnp.float32), separations(mask.shape[1])
        contacts, confidence = contacts_of(distogram, mask), templates.confidence
        x = EvidenceNet(config.width, config.dropout, name="evidence")(query.evidence)
        votes = (confidence > 0) * (confidence + 0.05)
        if config.judge_width:
            y, factors = ResidueJudge(config.judge_width)(x, templates.features, mask, contacts)
            votes *= factors
            x += small_dense(config.width, "from_judge")(mixed(shares_of(votes**2), y))
        features = mixed(shares_of(votes**2), templates.features)
        x += nn.Dense(config.width)(
            jnp.concatenate([surroundings(distogram, mask) / 2, features], -1)
        )
        x = ResNet1D(config.blocks)(x, mask, contacts)

        trust = confidence[..., None] * confidence[:, :, None]
        shares = shares_of(votes[..., None] * votes[:, :, None])
        copied, towards = distances(templates.trace), directions_of(templates.trace, templates.axes)
        predicted = jnp.where(
            abs(apart) < 3,
            jnp.asarray(NEAREST)[abs(apart).clip(max=2)],
            distogram[..., BINS:] @ TRACE_CENTRES,
        )
        agreement = (binned(copied, TRACE_EDGES, 0.5) * distogram[:, None, ..., BINS:]).sum(-1)
        of_templates = [
            jnp.ones_like(trust),
            2 * trust,
            copied / 15,
            8 / (copied + 2),
            jnp.tanh((copied - predicted[:, None]) / 4),
            2 * agreement,
            *(towards[..., k, :] for k in range(3)),
        ]
        of_chain = [
            jnp.sign(apart),
            jnp.log1p(abs(apart)) / 3,
            *(abs(apart) == k for k in (1, 2, 3)),
        ]
        maps, count = jnp.stack(of_templates, -1), (trust > 0).sum(1)
        cells = [
            mixed(shares, maps),
            jnp.broadcast_to(jnp.stack(of_chain, -1), (*count.shape, len(of_chain))),
            rooted(distogram) * (abs(apart) > 2)[..., None],
        ]
        if config.judge_width:
            judge = CellJudge(config.judge_width)
            judged = judge.cells(y, maps, copied - mixed(shares, copied)[:, None])
            cells += [mixed(shares, judged), jnp.log1p(count.clip(max=MOST_COUNTED))[..., None]]
        h = PatchNet(config)(jnp.concatenate(cells, -1), x, mask)
        h = nn.relu(h + small_dense(h.shape[-1])(x)[:, :, None])
        if config.judge_width:
            shares = shares_of(shares * judge.votes(judged, h))

        outputs = jnp.moveaxis(small_dense(7)(h), -1, 0)
        gate, stretch, spread = (one + one.swapaxes(1, 2) for one in outputs[:3])
        gate = (count > 0) * nn.sigmoid(gate + 1)
        centres = gate * mixed(shares, copied) + (1 - gate) * predicted * jnp.exp(stretch / 4)
        followed = jnp.exp(outputs[3].clip(max=4))[:, :, None] * (
            shares[:, :, :, None] * towards
        ).sum(1)
        directions = 3 * followed + 4 * jnp.moveaxis(outputs[4:], 0, 2)

        sharpness = self.param("sharpness", nn.initializers.constant(0.5), BASINS.shape)
        concentrations = LEAST_CONCENTRATION + jnp.exp(4 * sharpness + small_dense(1)(x)[..., None])
        torsions = Torsions(jax.nn.log_softmax(nn.Dense(len(BASINS))(x)), concentrations)
        return Restraints(centres, 0.05 + 3 * jnp.exp(spread), directions, torsions)
