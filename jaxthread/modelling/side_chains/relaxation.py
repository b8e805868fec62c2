"""Easing what still overlaps, by torsions and, in a model, by small moves of the backbone.

Side chains and peptides move as rigid pieces, so rings stay flat and handedness stays right.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxthread.features import side_chains as sc
from jaxthread.features.geometry import unit
from jaxthread.modelling.folding import descend
from jaxthread.modelling.side_chains import disulfides
from jaxthread.modelling.side_chains.contacts import PROLINE, Scene, all_atoms, contacts
from jaxthread.runtime.padding import pad
from jaxthread.runtime.programs import kept

STEPS, MOST_PASSES = 50, 8
PAIRS = 32
"""For each residue, the most bounds that one pass holds."""
MARGIN = 1.2
CLASH = 2.55
"""Passes go on, each pushing harder, while atoms that can move are nearer than this."""
CHI_SPREAD, TURN_SPREAD = np.radians(12.0), np.radians(12.0)
REPULSION, BOND_STIFFNESS = 3.0, 300.0
CD = sc.GAMMA + 1
RING_BOND, RING_ACROSS = 1.474, 2.49
"""From a proline's CD to its N, and to the C before that."""


class Bounds(NamedTuple):
    """On the distance from an atom to another, or to an anchor."""

    pairs: Int[Any, "pair 2"]
    anchors: Float[Any, "pair 3"]
    lowest: Float[Any, " pair"]
    highest: Float[Any, " pair"]
    weights: Float[Any, " pair"]


class Start(NamedTuple):
    kinds: Int[Any, " residue"]
    backbone: Float[Any, "residue 4 3"]
    ends: Float[Any, "residue 3"]
    chis: Float[Any, "residue 4"]
    leads: Float[Any, " residue"]
    """1 if it is bonded to the next."""
    freedom: Float[Any, " residue"]
    """How far its C-alpha readily moves, in angstroms."""


def moved(geometry: Array, start: Start, moves: Float[Array, "residue 8"]) -> Array:
    """`moves` shift each C-alpha, turn the peptide after it, and turn the torsions."""
    shifts, turns = moves[:, :3] * (start.freedom > 0)[:, None], moves[:, 3] * (start.freedom > 0)
    old, leads = start.backbone[:, sc.CA, None], start.leads[:, None, None]
    new = old + shifts[:, None]
    lines = [jnp.roll(alphas, -1, 0) - alphas for alphas in (old, new)]
    before, after = map(unit, lines)
    next_n = jnp.roll(start.backbone[:, :1], -1, 0)
    arms = jnp.concatenate([start.backbone[:, sc.C :], next_n], 1) - old
    shares = (arms * lines[0]).sum(-1, keepdims=True) / (
        (lines[0] ** 2).sum(-1, keepdims=True) + 1e-6
    )
    aside = arms - shares * lines[0]
    tilt = (aside * after).sum(-1, keepdims=True) / (1 + (before * after).sum(-1, keepdims=True))
    aside = sc.turned(aside - leads * tilt * (before + after), after, turns[:, None])
    peptides = new + shares * lines[1] + aside
    backbone = start.backbone + shifts[:, None]
    nitrogens = jnp.where(jnp.roll(leads, 1, 0), jnp.roll(peptides[:, 2:], 1, 0), backbone[:, :1])
    carbonyls = jnp.where(leads, peptides[:, :2], backbone[:, sc.C :])
    backbone = jnp.concatenate([nitrogens, new, carbonyls], 1)
    atoms = sc.with_side_chains(geometry, start.kinds, backbone, start.chis + moves[:, 4:] / 2)
    return jnp.concatenate([atoms, (start.ends + shifts)[:, None]], 1)


@kept()
def one_pass(geometry: Array, start: Start, bounds: Bounds, moves: Array) -> tuple[Array, Array]:
    spreads = jnp.pad(jnp.tile(start.freedom[:, None] + 1e-3, 3), [(0, 0), (0, 5)])
    spreads += np.array([0, 0, 0, TURN_SPREAD, *[2 * CHI_SPREAD] * sc.CHIS], np.float32)

    def energy(moves: Array, _: Array) -> Array:
        atoms = jnp.pad(moved(geometry, start, moves).reshape(-1, 3), [(0, 1), (0, 0)])
        lines = atoms[bounds.pairs[:, 0]] - atoms[bounds.pairs[:, 1]] - bounds.anchors
        gaps = jnp.sqrt((lines**2).sum(1) + 1e-6)
        misses = jax.nn.relu(bounds.lowest - gaps) + jax.nn.relu(gaps - bounds.highest)
        return (bounds.weights * misses**2).sum() + ((moves / spreads) ** 2).sum() / 2

    moves = descend(energy, moves, STEPS, (0.08, 0.004))
    return moves, moved(geometry, start, moves)


def bonds(scene: Scene, atoms: np.ndarray, mobile: bool) -> Float[np.ndarray, "bound 5"]:
    """Rows of two atoms, the least and the greatest distance, and a weight."""
    site, flat, rows = scene.site, atoms.reshape(-1, 3), []

    def add(a: Any, b: Any, length: Any = None, weight: float = BOND_STIFFNESS) -> None:
        a, b = (residues * sc.SLOTS + slot for residues, slot in (a, b))
        length = np.linalg.norm(flat[a] - flat[b], axis=1) if length is None else length
        lowest, highest = length if isinstance(length, tuple) else (length, length)
        rows.append(np.column_stack(np.broadcast_arrays(a, b, lowest, highest, weight)))

    every, leading = np.arange(len(atoms)), np.flatnonzero(np.diff(site.places) == 1)
    prolines, (one, other) = np.flatnonzero(site.kinds == PROLINE), scene.bridges.T
    add((prolines, CD), (prolines, sc.N), RING_BOND)
    add((one, sc.GAMMA), (other, sc.GAMMA), disulfides.BOND)
    add((one, sc.GAMMA), (other, sc.CB), disulfides.ACROSS, 40)
    add((one, sc.CB), (other, sc.GAMMA), disulfides.ACROSS, 40)
    if mobile:
        add((one, sc.CB), (other, sc.CB), disulfides.BETAS, 20)
        before = np.intersect1d(leading, prolines - 1)
        add((before, sc.C), (before + 1, CD), RING_ACROSS, 40)
        add((leading, sc.CA), (leading + 1, sc.CA))
        add((every, sc.N), (every, sc.C))
    return np.concatenate(rows)


def relaxed(
    geometry: np.ndarray, scene: Scene, chis: np.ndarray, freedom: np.ndarray, size: int
) -> Float[np.ndarray, "residue 15 3"]:
    site, every = scene.site, np.arange(len(chis))
    leads = np.append(np.diff(site.places) == 1, False)
    floats = site.backbone, np.nan_to_num(scene.ends), chis, leads, freedom
    start = Start(pad(site.kinds, size), *(pad(one.astype(np.float32), size) for one in floats))
    atoms = all_atoms(geometry, scene, every, chis)
    moves: Any = np.zeros((size, 8), np.float32)
    held, count = bonds(scene, atoms, bool(freedom.any())), len(chis) * sc.SLOTS
    moving = np.zeros((len(chis), sc.SLOTS), bool) | (freedom > 0)[:, None]
    moving[:, sc.GAMMA : sc.OXT] = True
    moving = np.append(moving, np.zeros(len(scene.obstacles.radii), bool))
    urgency = np.ones(len(moving))
    for done in range(MOST_PASSES):
        pairs, limits, gaps = contacts(scene, atoms, every, MARGIN)
        order = np.argsort(gaps - limits)
        order = order[moving[pairs[order]].any(1)][: PAIRS * size - len(held)]
        pairs, limits, gaps = pairs[order], limits[order], gaps[order]
        clashing = pairs[gaps < np.minimum(CLASH, limits - 0.15)]
        if done and not len(clashing):
            break
        urgency[clashing] *= 3
        weights = REPULSION * urgency[pairs].min(1)
        rows = np.vstack([np.column_stack([pairs, limits, limits + 1e3, weights]), held])
        pairs = rows[:, :2].astype(np.int32)
        anchors, is_obstacle = np.zeros((len(rows), 3), np.float32), pairs[:, 1] >= count
        anchors[is_obstacle] = scene.obstacles.positions[pairs[is_obstacle, 1] - count]
        pairs[is_obstacle, 1] = size * sc.SLOTS
        columns = pairs, anchors, *rows[:, 2:].astype(np.float32).T
        bounds = Bounds(*(pad(column, PAIRS * size) for column in columns))
        moves, found = jax.device_get(one_pass(geometry, start, bounds, moves))
        atoms = np.array(found, np.float64)[: len(chis)]
        atoms[:, sc.OXT][np.isnan(scene.ends)] = np.nan
    return atoms
