"""Backbone atoms around a C-alpha trace.

Between two C-alphas lies a rigid, flat peptide, which can only turn about the line between them.
So bond lengths and handedness are right by construction. Each chain has a phantom C-alpha at both
ends, so that every residue lies between two peptides.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxthread.features.geometry import dihedral, unit
from jaxthread.modelling.folding import descend
from jaxthread.nets.contacts import distances, separations
from jaxthread.nets.restraints import Torsions
from jaxthread.runtime.programs import kept

RADII = np.array([1.45, 2.0, 1.6, 1.3, 1.85], np.float32)
"""For N, CA, C, O and CB: half of how near each may come to another residue's, in angstroms."""
CORNER = np.radians(111.0)
"""The angle N-CA-C."""
TURNS = 24
NEIGHBOURS = 10
STEPS = 100
TORSION_WEIGHT = 1.5
HYDROGEN_BOND = 1.5
DISULFIDE_SPAN = 4.0
"""Between the C-betas."""


def flat_peptide(cis: bool) -> tuple[float, Float[np.ndarray, "4 2"]]:
    """The C-alphas' distance, and C, O, N and H: as a share of that line, and aside from it."""

    def step(length: float, degrees: float) -> complex:
        return complex(length * np.exp(1j * np.radians(degrees)))

    # Engh and Huber's lengths and angles, with the bond from C to N along the real axis.
    side = 1 if cis else -1
    nitrogen = step(1.329, 0)
    first, second = step(1.525, 116.2 + 2.5 * cis), nitrogen + step(1.458, side * (58.3 - 5 * cis))
    atoms = np.array([0, step(1.231, -123.0), nitrogen, nitrogen + step(1.0, -side * 60.5)])
    placed = (atoms - first) / (second - first)
    span = abs(second - first)
    return span, np.column_stack([placed.real, placed.imag * span]).astype(np.float32)


SPANS, PLACES = (
    np.array(part) for part in zip(flat_peptide(False), flat_peptide(True), strict=True)
)


class Chain(NamedTuple):
    """What is known of each residue, and of each peptide."""

    mask: Float[Any, " residue"]
    has_beta: Float[Any, " residue"]
    is_donor: Float[Any, " residue"]
    firmness: Float[Any, " residue"]
    """Of the spring that holds the C-alpha to the trace, per square angstrom."""
    torsions: Torsions
    cis: Bool[Any, " residue+1"]
    partners: Int[Any, " residue"]
    """Across a disulfide. A residue with none is its own."""


def peptides(
    trace: Float[Array, "residue+2 3"], sides: Float[Array, "*turn residue+1 3"], cis: Array
) -> list[Array]:
    """C, O, N and H of each peptide, whose plane holds the vector in `sides`."""
    line = jnp.diff(trace, axis=0)
    aside = unit(sides - unit(line) * (unit(line) * sides).sum(-1, keepdims=True))
    places = jnp.where(cis[:, None, None], PLACES[1], PLACES[0])
    return [trace[:-1] + places[:, k, :1] * line + places[:, k, 1:] * aside for k in range(4)]


def local_energy(
    trace: Array, before: list[Array], after: list[Array], chain: Chain, give: float
) -> Array:
    """Of each residue's torsions and its angle N-CA-C, which has a spread of `give` degrees."""
    alpha, nitrogen, carbon = trace[1:-1], before[2][..., :-1, :], after[0][..., 1:, :]
    phi = dihedral(before[0][..., :-1, :], nitrogen, alpha, carbon)
    psi = dihedral(nitrogen, alpha, carbon, after[2][..., 1:, :])
    cosine = (unit(nitrogen - alpha) * unit(carbon - alpha)).sum(-1)
    bend = ((cosine - np.cos(CORNER)) / np.radians(give)) ** 2 / 2
    return chain.mask * (bend + TORSION_WEIGHT * chain.torsions.surprise(phi, psi))


def best_turns(trace: Array, chain: Chain) -> Float[Array, "residue+1 3"]:
    """Each residue's energy depends on two peptides, so the best of all turns is a Viterbi path."""
    line = unit(jnp.diff(trace, axis=0))
    across = unit(jnp.cross(line, jnp.eye(3)[abs(line).argmin(1)]))
    angles = jnp.linspace(0, 2 * np.pi, TURNS, endpoint=False)[:, None, None]
    sides = jnp.cos(angles) * across + jnp.sin(angles) * jnp.cross(line, across)
    atoms = peptides(trace, sides, chain.cis)
    energies = local_energy(trace, [a[:, None] for a in atoms], atoms, chain, give=9)

    def forward(totals: Array, energy: Array) -> tuple[Array, Array]:
        return (totals[:, None] + energy).min(0), (totals[:, None] + energy).argmin(0)

    totals, choices = jax.lax.scan(forward, jnp.zeros(TURNS), jnp.moveaxis(energies, -1, 0))
    first, later = jax.lax.scan(
        lambda turn, choice: (choice[turn], turn), totals.argmin(), choices, reverse=True
    )
    return sides[jnp.append(first, later), jnp.arange(len(line))]


def residue_atoms(trace: Array, planes: list[Array]) -> Float[Array, "residue 5 3"]:
    alpha, nitrogen, carbon = trace[1:-1], planes[2][:-1], planes[0][1:]
    arms = unit(nitrogen - alpha), unit(carbon - alpha)
    beta = alpha - 0.946 * unit(arms[0] + arms[1]) + 1.203 * unit(jnp.cross(*arms))
    return jnp.stack([nitrogen, alpha, carbon, planes[1][1:], beta], 1)


def relax(trace: Array, goal: Array, chain: Chain) -> tuple[Array, Float[Array, "residue 5 3"]]:
    """Turn every peptide to its best, then let the C-alphas yield."""
    mask, apart = chain.mask, abs(separations(len(goal)))
    others = jnp.where((apart > 1) & (mask > 0), distances(trace[1:-1]), jnp.inf)
    nearness, near = jax.lax.top_k(-others, NEIGHBOURS)
    counted = mask[:, None] * jnp.isfinite(nearness)
    radii = jnp.tile(RADII, (len(mask), 1)).at[:, -1].multiply(chain.has_beta)
    limits = radii.T[:, None, :, None] + radii.T[:, near]
    spans, joined = jnp.where(chain.cis, SPANS[1], SPANS[0]), jnp.append(1, mask)

    def energy(state: tuple[Array, Array], progress: Array) -> Array:
        trace, planes = state[0], peptides(*state, chain.cis)
        atoms = residue_atoms(trace, planes).transpose(2, 1, 0)
        gaps = jnp.sqrt(sum((x[:, None, :, None] - x[:, near]) ** 2 for x in atoms) + 1e-6)
        clashes = (counted * jax.nn.relu(limits - gaps) ** 2).sum()
        reach = jnp.sqrt(((planes[3][:-1, None] - planes[1][1:][near]) ** 2).sum(-1) + 1e-6)
        fits = (
            counted
            * (abs(near - jnp.arange(len(mask))[:, None]) > 2)
            * jnp.exp(-(((reach - 2.0) / 0.7) ** 2))
        )
        bonds = (chain.is_donor * jnp.tanh(fits.sum(1))).sum()
        lengths = jnp.sqrt((jnp.diff(trace, axis=0) ** 2).sum(1) + 1e-6)
        strain = (joined * (lengths - spans) ** 2).sum()
        drift = (mask * chain.firmness * ((trace[1:-1] - goal) ** 2).sum(1)).sum()
        local = local_energy(trace, planes, planes, chain, give=3.5).sum()
        spans_of_ties = jnp.sqrt(((atoms[:, 4] - atoms[:, 4, chain.partners]) ** 2).sum(0) + 1e-6)
        ties = 10 * jnp.log1p(jax.nn.relu(spans_of_ties - DISULFIDE_SPAN) ** 2).sum()
        strain *= 50 + 400 * progress**2
        return local + drift + ties + strain + 6 * clashes - HYDROGEN_BOND * bonds

    trace, sides = descend(energy, (trace, best_turns(trace, chain)), STEPS, (0.12, 0.004))
    return trace, residue_atoms(trace, peptides(trace, sides, chain.cis))


@kept()
def build_backbone(trace: Float[Array, "residue+2 3"], chain: Chain) -> Float[Array, "residue 5 3"]:
    """N, CA, C, O and CB. Once the C-alphas have yielded, other turns may be better."""
    goal = trace[1:-1]
    return jax.lax.scan(lambda trace, _: relax(trace, goal, chain), trace, length=2)[1][-1]


def with_phantoms(trace: Float[np.ndarray, "residue 3"]) -> Float[np.ndarray, "residue+2 3"]:
    """Each end goes on as a zigzag would."""
    if len(trace) < 3:
        ends = trace[[0, -1]] + np.array([[-2.6, 2.6, 0.9], [2.6, 2.6, 0.9]])
    else:
        ends = trace[[0, -1]] + trace[[1, -2]] - trace[[2, -3]]
    return np.vstack([ends[0], trace, ends[1]])
