"""Side chains as torsions and as atoms, in the slots of `ATOM_NAMES`."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial import KDTree

from jaxthread.features.geometry import dihedral, unit
from jaxthread.values.atoms import ATOM_NAMES, SLOTS
from jaxthread.values.proteins import AMINO_ACIDS, Template, residue_indices

N, CA, C, O, CB, GAMMA, OXT = 0, 1, 2, 3, 4, 5, SLOTS - 1  # noqa: E741
CHIS = 4
NEIGHBOURS = 24
NO_HINT = 21
LONGEST_PEPTIDE_BOND, LONGEST_DISULFIDE = 2.0, 2.5
BREAK = 10
"""What a break, or a new chain, adds to the count along the chain."""

CHI_COUNTS = {"CSTV": 1, "DFHILNPWY": 2, "EMQ": 3, "KR": 4}
HAS_CHI = np.array(
    [
        np.arange(CHIS) < sum(count for letters, count in CHI_COUNTS.items() if letter in letters)
        for letter in AMINO_ACIDS + "X"
    ]
)
IS_SYMMETRIC = np.zeros_like(HAS_CHI)
"""Whether half a turn about that torsion changes only the atoms' names."""
IS_SYMMETRIC[residue_indices("DFYE"), [1, 1, 1, 2]] = True


def branches() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Read off the names: an atom hangs on one of the Greek letter before, and of its number."""
    paths = np.tile([C, N, CA], (len(ATOM_NAMES), SLOTS, 1))
    moves = np.zeros((len(ATOM_NAMES), SLOTS, CHIS), np.float32)
    ends = np.full((len(ATOM_NAMES), CHIS), CB)
    for kind, names in enumerate(ATOM_NAMES.astype(str)):
        depths = {s: "BGDEZH".index(names[s][1]) for s in range(CB, OXT) if names[s]}
        for slot, depth in reversed(depths.items()):
            moves[kind, slot, :depth] = HAS_CHI[kind, :depth]
            if 0 < depth <= HAS_CHI[kind].sum():
                ends[kind, depth - 1] = slot
        for slot, depth in list(depths.items())[1:]:
            before = [s for s in depths if depths[s] == depth - 1]
            parent = next((s for s in before if names[s][2:] == names[slot][2:]), before[-1])
            paths[kind, slot] = *paths[kind, parent, 1:], parent
    return paths, moves, ends


PATHS, MOVES, CHI_ENDS = branches()
"""By amino acid: the three slots that lead to each atom, the torsions that move it, and the
slot in which each torsion ends."""


class Site(NamedTuple):
    """All that the network knows of each residue."""

    kinds: Int[Any, " residue"]
    backbone: Float[Any, "residue 4 3"]
    places: Int[Any, " residue"]
    """Along the chain: those of two bonded residues differ by 1."""
    neighbours: Int[Any, "residue neighbour"]
    """One that has too few is its own."""
    roughness: Float[Any, " residue"]
    """The backbone's likely error in angstroms, and 0 for an experiment's."""
    hint_kinds: Int[Any, " residue"]
    """The aligned template residue's amino acid, or `NO_HINT`."""
    hint_chis: Float[Any, "residue 4"]
    """Its torsions; NaN for those that it lacks."""


def slotted(template: Template) -> Float[np.ndarray, "residue 15 3"]:
    """NaN where it has no such atom."""
    atoms = np.full((len(template), SLOTS, 3), np.nan, np.float32)
    atoms[:, CA] = template.alpha_carbons
    if template.atoms is not None:
        residues, names, positions = template.atoms
        expected = ATOM_NAMES[residue_indices(template.sequence)[residues]]
        found, slots = np.nonzero(expected == names[:, None])
        atoms[residues[found], slots] = positions[found]
    return atoms


def internal_coordinates(
    kinds: Int[np.ndarray, " residue"], atoms: Float[np.ndarray, "residue 15 3"]
) -> Float[np.ndarray, "residue 15 3"]:
    """The bond's length, the angle and the torsion that lead to each atom of a side chain."""
    a, b, c = np.moveaxis(atoms[np.arange(len(kinds))[:, None, None], PATHS[kinds]], 2, 0)
    angles = np.arccos((unit(b - c) * unit(atoms - c)).sum(-1))
    return np.stack([np.linalg.norm(atoms - c, axis=-1), angles, dihedral(a, b, c, atoms)], -1)


def chis_of(
    kinds: Int[np.ndarray, " residue"], atoms: Float[np.ndarray, "residue 15 3"]
) -> Float[np.ndarray, "residue 4"]:
    """In radians. NaN for a torsion that is missing, and for those beyond it."""
    chis = np.take_along_axis(internal_coordinates(kinds, atoms)[..., 2], CHI_ENDS[kinds], 1)
    return np.where(np.cumprod(HAS_CHI[kinds] & np.isfinite(chis), 1), chis, np.nan)


def wrapped(angles: Any, period: Any = 2 * np.pi) -> Any:
    return (angles + period / 2) % period - period / 2


def chi_errors(kinds: np.ndarray, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    return abs(wrapped(ours - theirs, np.where(IS_SYMMETRIC[kinds], np.pi, 2 * np.pi)))


def placed(a: Any, b: Any, c: Any, length: Any, angle: Any, torsion: Any) -> Any:
    """The atom after a, b and c. The other arguments broadcast against their leading axes."""
    xp = c.__array_namespace__()
    axis = unit(c - b)
    normal = unit(xp.cross(b - a, axis))
    aside = xp.cos(torsion)[..., None] * xp.cross(normal, axis)
    aside += xp.sin(torsion)[..., None] * normal
    along, across = (xp.asarray(length * f(angle))[..., None] for f in (xp.cos, xp.sin))
    return c - along * axis + across * aside


def axes_of(backbone: Float[Any, "residue atom 3"]) -> Float[Any, "residue axis 3"]:
    """The frame at CA in which side chains are kept: N lies along -x, and C towards +y."""
    xp, (n, ca, c) = backbone.__array_namespace__(), (backbone[:, atom] for atom in (N, CA, C))
    along, normal = unit(ca - n), unit(xp.cross(ca - n, c - ca))
    return xp.stack([along, xp.cross(normal, along), normal], axis=1)


def turned(arms: Any, axes: Any, angles: Any) -> Any:
    """Vectors turned about axes of unit length."""
    xp = arms.__array_namespace__()
    aside = arms - axes * (axes * arms).sum(-1, keepdims=True)
    cosines, sines = xp.cos(angles)[..., None], xp.sin(angles)[..., None]
    return arms + (cosines - 1) * aside + sines * xp.cross(axes, arms)


def with_side_chains(
    geometry: Float[Any, "kind 14 3"],
    kinds: Int[Any, " residue"],
    backbone: Float[Any, "residue 4 3"],
    chis: Float[Any, "residue 4"],
) -> Float[Any, "residue 14 3"]:
    """`geometry` is each amino acid in `axes_of`, with torsions of 0. Unused slots are at CA."""
    xp, every = backbone.__array_namespace__(), np.arange(len(geometry))[:, None]
    starts, ends = (geometry[every, PATHS[every, CHI_ENDS, step]] for step in (1, 2))
    pivots, axes = ends[kinds][:, :, None], unit(ends - starts)[kinds][:, :, None]
    atoms, angles = geometry[kinds, CB:], xp.asarray(MOVES)[kinds, CB:OXT] * chis[:, None]
    for chi in reversed(range(CHIS)):  # so that each turn leaves the axes of those to come alone
        atoms = pivots[:, chi] + turned(atoms - pivots[:, chi], axes[:, chi], angles[..., chi])
    frame = axes_of(backbone)
    atoms = sum((atoms[..., x, None] * frame[:, None, x] for x in range(3)), backbone[:, CA, None])
    return xp.concatenate([backbone, atoms], axis=1)


def beta_carbons(backbone: Float[Any, "residue atom 3"]) -> Float[Any, "residue 3"]:
    """Where any amino acid's would be."""
    xp = backbone.__array_namespace__()
    usual = xp.asarray([1.53, np.radians(110.5), np.radians(-122.5)], dtype=backbone.dtype)
    return placed(backbone[:, C], backbone[:, N], backbone[:, CA], *usual)


def places_of(backbone: Float[np.ndarray, "residue atom 3"]) -> Int[np.ndarray, " residue"]:
    bonds = np.linalg.norm(backbone[1:, N] - backbone[:-1, C], axis=1)
    return np.append(0, np.where(bonds < LONGEST_PEPTIDE_BOND, 1, BREAK)).cumsum(dtype=np.int32)


def neighbours_of(
    backbone: Float[np.ndarray, "residue atom 3"],
) -> Int[np.ndarray, "residue neighbour"]:
    """Nearest first, between points a little beyond the C-betas."""
    centres = backbone[:, CA] + 1.4 * (beta_carbons(backbone) - backbone[:, CA])
    found = KDTree(centres).query(centres, NEIGHBOURS + 1)[1][:, 1:]
    return np.where(found < len(centres), found, np.arange(len(centres))[:, None]).astype(np.int32)
