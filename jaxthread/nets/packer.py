"""The side-chain network: a reading of the backbone, then rounds that see the neighbours' atoms."""

from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxthread.features import side_chains as sc
from jaxthread.features.geometry import unit
from jaxthread.values.atoms import ATOM_NAMES

BINS = 72
ANGLES = np.linspace(-np.pi, np.pi, BINS, endpoint=False, dtype=np.float32)
WELL = (abs(sc.wrapped(ANGLES[:, None] - ANGLES)) < np.radians(32)).astype(np.float32)
"""[bin, bin]: whether two torsions count as one rotamer."""
WAVES = np.vstack([f(k * ANGLES) / k**0.5 for k in range(1, 13) for f in (np.cos, np.sin)])
"""The log-probabilities are sums of these, so each example teaches its torsion's whole well."""
STAGGERED = np.radians([-62, 62, 180]).astype(np.float32)
TETRAHEDRAL = np.float32(np.radians(113))
FLAT = np.radians([-90, 90]).astype(np.float32)
SHELLS = np.array([2.8, 4.0, 6.0, 9.5], np.float32)
REACHES = np.array([3.4, 4.6, 6.5], np.float32)
ROUNDS = 4
ELEMENTS = np.stack(
    [np.isin(ATOM_NAMES[:, : sc.OXT].astype("S1"), of) for of in ([b"C", b"S"], b"N", b"O")], -1
).astype(np.float32)


@dataclass(frozen=True)
class PackerConfig:
    width: int = 160
    edge_width: int = 64


def harmonics(angles: Array) -> Float[Array, "*angle 2 3"]:
    multiples = angles[..., None] * np.arange(1, 4, dtype=np.float32)
    return jnp.stack([jnp.cos(multiples), jnp.sin(multiples)], -2)


def local(site: sc.Site, points: Float[Array, "residue *point 3"]) -> Array:
    """In the frame of each residue's backbone, in tens of angstroms."""
    offsets = points.reshape(len(points), -1, 3) - site.backbone[:, sc.CA, None]
    return (offsets @ sc.axes_of(site.backbone).mT).reshape(points.shape) / 10


def probes(backbone: Array) -> Float[Array, "residue 22 3"]:
    """Where a side chain might go: CB, 3 gamma atoms, 9 deltas, and 3 rings' tips and sides."""
    n, ca, cb = (x[:, None] for x in (backbone[:, 0], backbone[:, 1], sc.beta_carbons(backbone)))
    gammas = sc.placed(n, ca, cb, 1.52, TETRAHEDRAL, STAGGERED)
    lengths, angles = np.array([[1.52] * 3 + [2.0] * 2, [TETRAHEDRAL] * 3 + [2.45] * 2], np.float32)
    further = sc.placed(
        ca[:, None], cb[:, None], gammas[:, :, None], lengths, angles, np.append(STAGGERED, FLAT)
    )
    return jnp.concatenate([cb, gammas, further.reshape(-1, 15, 3), cb + 2.6 * (gammas - cb)], 1)


def relative_gaps(ours: Array, theirs: Array, scales: np.ndarray) -> list[Array]:
    """For each of a neighbour's atoms, squared: [residue, neighbour, 1, scale x our point].

    The last axis is long and a multiple of 16, which makes a CPU four times as fast.
    """
    spare = -len(scales) * ours.shape[1] % 16
    factors = np.pad(scales.repeat(ours.shape[1]) ** -2, (0, spare), "edge")
    ours = jnp.pad(jnp.tile(ours.transpose(2, 0, 1), len(scales)), [(0, 0), (0, 0), (0, spare)])
    ours, theirs = jax.lax.optimization_barrier((ours[:, :, None, None], theirs[..., None, None]))
    return [
        factors * sum((theirs[:, :, atom, x] - ours[x]) ** 2 for x in range(3))
        for atom in range(theirs.shape[2])
    ]


def densities(
    site: sc.Site, atoms: Array, slots: slice
) -> Float[Array, "residue neighbour feature"]:
    """How much of the carbon, nitrogen and oxygen in each neighbour's slots is near each probe."""
    near = site.neighbours
    gaps = relative_gaps(probes(site.backbone)[:, 1:], atoms[:, slots][near], REACHES)
    elements = jnp.asarray(ELEMENTS)[site.kinds, slots][near] * is_other(near)[..., None]
    elements = jax.lax.optimization_barrier(3 * elements[..., None])
    total = sum(jax.nn.relu(1 - gap) ** 2 * elements[:, :, atom] for atom, gap in enumerate(gaps))
    return jax.lax.optimization_barrier(jnp.asarray(total).reshape(*near.shape, -1))


def is_other(near: Array) -> Array:
    return (near != jnp.arange(len(near))[:, None])[..., None]


def residue_features(site: sc.Site) -> Float[Array, "residue feature"]:
    n, ca, c, o = site.backbone.swapaxes(0, 1)
    steps = jnp.diff(site.places) == 1
    follows, leads = jnp.append(False, steps), jnp.append(steps, False)
    last, next_ = jnp.roll(site.backbone, 1, 0), jnp.roll(site.backbone, -1, 0)
    torsions = jnp.stack(
        [
            sc.dihedral(last[:, sc.CA], last[:, sc.C], n, ca),
            sc.dihedral(last[:, sc.C], n, ca, c),
            sc.dihedral(n, ca, c, o),
            sc.dihedral(ca, c, next_[:, sc.N], next_[:, sc.CA]),
        ],
        1,
    )
    defined = jnp.stack([follows, follows, jnp.ones_like(leads), leads], 1)
    # An experiment's backbone bends a little to make room for the rotamer.
    corners = [(last[:, sc.C], n, ca), (n, ca, c), (ca, c, o), (ca, c, next_[:, sc.N])]
    cosines = jnp.stack([(unit(a - b) * unit(d - b)).sum(-1) for a, b, d in corners], 1)
    bends = jnp.tanh(10 * (cosines - np.cos(np.radians([121.7, 111, 120.5, 116.5]))))
    known, conserved = jnp.isfinite(site.hint_chis), site.hint_kinds == site.kinds
    hints = harmonics(jnp.nan_to_num(site.hint_chis)) * known[..., None, None]
    symmetric = jnp.asarray(sc.IS_SYMMETRIC)[site.hint_kinds.clip(max=sc.NO_HINT - 1)]
    hints = jnp.where(symmetric[..., None, None] & np.array([True, False, True]), 0, hints)
    parts = [
        3 * jax.nn.one_hot(site.kinds, len(ATOM_NAMES)),
        harmonics(torsions) * defined[..., None, None],
        bends * jnp.stack([follows, defined[:, 2], defined[:, 2], leads], 1),
        defined,
        jnp.exp(-site.roughness[:, None] / np.array([0.1, 0.4, 1.2])),
        jax.nn.one_hot(site.hint_kinds, sc.NO_HINT),
        conserved,
        known,
        hints * conserved[:, None, None, None],
        hints[:, :2] * ~conserved[:, None, None, None],
    ]
    return jnp.concatenate([p.reshape(len(ca), -1).astype(jnp.float32) for p in parts], 1)


def backbone_features(site: sc.Site) -> tuple[Array, list[Array]]:
    """Of each residue, and of each of its neighbours."""
    near = site.neighbours
    points = jnp.concatenate([site.backbone, probes(site.backbone)[:, :4]], 1)
    gaps = relative_gaps(points, jnp.delete(points, np.array([sc.CA, sc.C]), 1)[near], SHELLS)
    edges = [
        1 / (1 + jnp.concatenate(gaps, 2).reshape(*near.shape, -1) ** 3),
        3 * local(site, points[:, : sc.GAMMA][near]).reshape(*near.shape, -1),
        3 * jax.nn.one_hot(site.places[near] - site.places[:, None] + 4, 9, dtype=jnp.float32),
    ]
    crowding = pooled(densities(site, points, slice(sc.GAMMA)))
    return jnp.concatenate([residue_features(site), crowding], 1), edges


def side_chain_features(
    site: sc.Site, atoms: Float[Array, "residue 14 3"]
) -> tuple[Array, list[Array]]:
    """Of the neighbours' side chains. A residue's own is not among them."""
    near, slots = site.neighbours, slice(sc.GAMMA, sc.OXT)
    found, present = densities(site, atoms, slots), jnp.asarray(ELEMENTS)[site.kinds, slots].sum(-1)
    placed = 2 * local(site, atoms[near][:, :, slots]) * present[near][..., None]
    return pooled(found), [found, placed.reshape(*near.shape, -1)]


def pooled(found: Array) -> Array:
    return jnp.log1p(found.sum(1))


class Block(nn.Module):
    """Takes in features of residues and of neighbours, and passes messages."""

    config: PackerConfig
    hops: int

    @nn.compact
    def __call__(self, state: Any, features: Any, near: Array) -> tuple[Array, Array]:
        def dense(x: Array, width: int) -> Array:
            flat = nn.Dense(width, use_bias=x.ndim == 2)(x.reshape(-1, x.shape[-1]))
            return flat.reshape(*x.shape[:-1], width)

        def transition(x: Array) -> Array:
            return x + dense(nn.relu(dense(nn.RMSNorm()(x), 2 * width)), width)

        width, edge_width = self.config.width, self.config.edge_width
        # In a round, neighbours hear only of the backbone, lest their own atoms come back.
        spoken, nodes = state[0], transition(state[0] + dense(features[0], width))
        edges = state[1] + sum(dense(part, edge_width) for part in features[1]) / 2
        for hop in range(self.hops):
            own = dense(nn.RMSNorm()(nodes), edge_width)
            other = dense(nn.RMSNorm()(spoken if self.hops == 1 else nodes), edge_width)
            hidden = nn.relu(edges + own[:, None] + other[near])
            messages = nn.relu(dense(hidden, edge_width)) * is_other(near)
            nodes = transition(nodes + dense(messages.sum(1) / 4, width))
            if self.hops > 1:
                edges += dense(messages, edge_width) / (2 + hop)
        return nn.RMSNorm()(nodes), edges


class Head(nn.Module):
    """A torsion's log-probabilities, given the residue's earlier torsions."""

    @nn.compact
    def __call__(self, nodes: Array, chis: Float[Array, "*residue 4"], chi: Any) -> Array:
        width, earlier = nodes.shape[-1], (jnp.arange(sc.CHIS) < chi)[:, None, None]
        given = (harmonics(chis) * earlier).reshape(*chis.shape[:-1], -1)
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (sc.CHIS * width, width))
        bias = self.param("bias", nn.initializers.zeros, (sc.CHIS * width,))
        own = nodes @ kernel.reshape(sc.CHIS, width, -1)[chi] + bias.reshape(sc.CHIS, -1)[chi]
        hidden = nn.relu(own + nn.Dense(width, use_bias=False)(given))
        hidden = nn.relu(nn.Dense(width)(hidden))
        return nn.log_softmax(nn.Dense(len(WAVES))(hidden) @ WAVES.astype(np.float32))


def well_centres(probabilities: Float[Array, "*chi bin"], bins: Array) -> Float[Array, "*chi"]:
    """The mean torsion in the well around each of `bins`."""
    inside = probabilities * jnp.asarray(WELL)[bins]
    return jnp.arctan2((inside * np.sin(ANGLES)).sum(-1), (inside * np.cos(ANGLES)).sum(-1) + 1e-20)


@dataclass(frozen=True)
class Packer:
    """Its parameters are a dictionary with those of "backbone", "round" and "head"."""

    config: PackerConfig = PackerConfig()

    def initialise(self, key: Array, site: sc.Site) -> dict[str, Any]:
        keys, count = jax.random.split(key, 3), len(site.kinds)
        features = backbone_features(site), side_chain_features(site, jnp.zeros((count, sc.OXT, 3)))
        state, first = Block(self.config, 2).init_with_output(
            keys[0], (0, 0), features[0], site.neighbours
        )
        later = Block(self.config, 1).init(keys[1], state, features[1], site.neighbours)
        head = Head().init(keys[2], state[0], jnp.zeros((count, sc.CHIS)), 0)
        return {"backbone": first["params"], "round": later["params"], "head": head["params"]}

    def read_backbone(self, params: Any, site: sc.Site) -> Any:
        """A vector for each residue, and one for each of its neighbours."""
        inputs = (0, 0), backbone_features(site), site.neighbours
        return Block(self.config, 2).apply({"params": params["backbone"]}, *inputs)

    def read_side_chains(
        self, params: Any, geometry: Array, site: sc.Site, state: Any, chis: Array
    ) -> Float[Array, "residue width"]:
        """Each residue's vector, were all the others to have these torsions."""
        atoms = sc.with_side_chains(geometry, site.kinds, site.backbone, chis)
        inputs = state, side_chain_features(site, atoms), site.neighbours
        found: Any = Block(self.config, 1).apply({"params": params["round"]}, *inputs)
        return found[0]

    def log_probabilities(self, params: Any, nodes: Array, chis: Array, chi: Any) -> Array:
        """[*residue, bin], for the torsion numbered `chi` from 0."""
        found: Any = Head().apply({"params": params["head"]}, nodes, chis, chi)
        return found

    def likeliest(self, params: Any, nodes: Array) -> Float[Array, "residue 4"]:
        """Torsion by torsion, the middle of the fullest well."""

        def choose(chi: Array, chis: Array) -> Array:
            probabilities = jnp.exp(self.log_probabilities(params, nodes, chis, chi))
            best = (probabilities @ WELL).argmax(1)
            return chis.at[:, chi].set(well_centres(probabilities, best))

        return jax.lax.fori_loop(0, sc.CHIS, choose, jnp.zeros((len(nodes), sc.CHIS), jnp.float32))

    def __call__(
        self, params: Any, geometry: Array, site: sc.Site
    ) -> Float[Array, "residue width"]:
        """Each round goes half way, lest two residues swap their rotamers for ever."""
        state = self.read_backbone(params, site)

        def one_round(_: Array, nodes: Array) -> Array:
            chis = self.likeliest(params, nodes)
            return (nodes + self.read_side_chains(params, geometry, site, state, chis)) / 2

        return jax.lax.fori_loop(0, ROUNDS, one_round, state[0])
