"""Which atoms come too near each other, and the rotamers with which fewest do."""

from collections.abc import Sequence
from typing import NamedTuple

import gemmi
import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.sparse import coo_array
from scipy.spatial import KDTree
from scipy.special import softmax

from jaxthread.features import side_chains as sc
from jaxthread.values.atoms import ATOM_NAMES
from jaxthread.values.proteins import AMINO_ACIDS

ELEMENT_RADII = {"C": 1.65, "N": 1.4, "O": 1.3, "S": 1.65}
"""Half of how near two atoms of different residues may come, in angstroms."""
OTHER_RADIUS, METAL_RADIUS = 1.65, 0.6
RADII = np.array([[ELEMENT_RADII.get(n[:1], 0) for n in row] for row in ATOM_NAMES.astype(str)])
PROLINE = AMINO_ACIDS.index("P")
NO_RESIDUE = -1
CROWDING, LENIENCE = 2.0, 8.0
"""The cost of an overlap of 1 angstrom, beside a rotamer's log-probability, and how fast it falls
with the backbone's roughness. A rough one may be to blame, and will yield."""
UNLIKELY = 7.0


class Obstacles(NamedTuple):
    """Atoms that stay where they are, such as a ligand's."""

    positions: Float[np.ndarray, "atom 3"] = np.zeros((0, 3))
    radii: Float[np.ndarray, " atom"] = np.zeros(0)
    holders: Int[np.ndarray, " residue"] = np.zeros(0, int)
    """The residues that are bonded to them, which keep their hints' torsions and are not pushed."""

    @classmethod
    def of(cls, positions: np.ndarray, elements: Sequence[str]) -> "Obstacles":
        radii = [
            METAL_RADIUS if gemmi.Element(name).is_metal else ELEMENT_RADII.get(name, OTHER_RADIUS)
            for name in elements
        ]
        return cls(positions, np.array(radii))


class Scene(NamedTuple):
    site: sc.Site
    ends: Float[np.ndarray, "residue 3"]
    """OXT, or NaN."""
    obstacles: Obstacles
    bridges: Int[np.ndarray, "disulfide 2"]


class Contacts(NamedTuple):
    """Atoms are counted along their flattened array, and the obstacles after them."""

    pairs: Int[np.ndarray, "pair 2"]
    limits: Float[np.ndarray, " pair"]
    gaps: Float[np.ndarray, " pair"]


def contacts(
    scene: Scene,
    atoms: Float[np.ndarray, "copy 15 3"],
    residues: Int[np.ndarray, " copy"],
    margin: float = 0,
) -> Contacts:
    """Those within `margin` of overlapping, less what bonds hold together. NaN atoms are absent."""
    kinds, places, count = scene.site.kinds, scene.site.places, len(scene.obstacles.radii)
    radii = np.append(RADII[kinds[residues]], scene.obstacles.radii)
    positions = np.concatenate([atoms.reshape(-1, 3), scene.obstacles.positions])
    owners = np.append(residues.repeat(sc.SLOTS), np.full(count, NO_RESIDUE))
    slots = np.arange(len(radii)) % sc.SLOTS
    present = np.flatnonzero((radii > 0) & np.isfinite(positions[:, 0]))
    tree = KDTree(positions[present])
    pairs = present[tree.query_pairs(2 * OTHER_RADIUS + margin, output_type="ndarray")]
    pairs = pairs[owners[pairs[:, 0]] != owners[pairs[:, 1]]]

    partners = np.full(len(kinds) + 1, len(kinds))
    partners[scene.bridges] = scene.bridges[:, ::-1]
    own, slot = owners[pairs], slots[pairs]
    is_main = (slot <= sc.CB) | (slot == sc.OXT) | (kinds[own] == PROLINE)
    adjacent = (abs(np.diff(places[own])[:, 0]) == 1) & (own[:, 1] != NO_RESIDUE)
    bridged = (partners[own[:, 0]] == own[:, 1]) & (slot == sc.GAMMA).any(1)
    bridged &= np.isin(slot, (sc.CB, sc.GAMMA)).all(1)
    spared = (own[:, 1] == NO_RESIDUE) & (
        is_main[:, 0] | np.isin(own[:, 0], scene.obstacles.holders)
    )
    pairs = pairs[~((adjacent & is_main.all(1)) | bridged | spared)]
    gaps = np.linalg.norm(positions[pairs[:, 0]] - positions[pairs[:, 1]], axis=1)
    limits = radii[pairs].sum(1)
    near = gaps < limits + margin
    return Contacts(pairs[near], limits[near], gaps[near])


def all_atoms(
    geometry: np.ndarray, scene: Scene, residues: np.ndarray, chis: np.ndarray
) -> Float[np.ndarray, "copy 15 3"]:
    site = scene.site
    atoms = sc.with_side_chains(geometry, site.kinds[residues], site.backbone[residues], chis)
    return np.concatenate([atoms, scene.ends[residues, None]], 1)


def fitting(
    geometry: np.ndarray,
    scene: Scene,
    rotamers: Float[np.ndarray, "residue rotamer 4"],
    scores: Float[np.ndarray, "residue rotamer"],
) -> Float[np.ndarray, "residue 4"]:
    """One rotamer for each residue, by mean-field annealing. Their scores fall from the first."""
    usable: Bool[np.ndarray, "residue rotamer"] = scores > scores[:, :1] - UNLIKELY
    residues, ranks = np.nonzero(usable)
    atoms = all_atoms(geometry, scene, residues, rotamers[usable])
    is_fixed = (np.arange(sc.SLOTS) <= sc.CB) | (np.arange(sc.SLOTS) == sc.OXT)
    atoms[(ranks > 0)[:, None] & is_fixed] = np.nan
    pairs, limits, gaps = contacts(scene, atoms, residues)
    # All that never moves is one more rotamer, which is always there.
    copies = np.where(is_fixed[pairs % sc.SLOTS], len(atoms), pairs // sc.SLOTS).clip(
        max=len(atoms)
    )
    roughness = scene.site.roughness[residues[pairs[:, 0] // sc.SLOTS]]
    weights = CROWDING / (1 + LENIENCE * roughness * (pairs[:, 1] < atoms[..., 0].size))
    costs = coo_array((weights * (limits - gaps) ** 2, copies.T), (len(atoms) + 1,) * 2).tocsr()
    costs += costs.T
    shares, energies = softmax(scores, 1), np.full(scores.shape, np.inf)
    for temperature in np.geomspace(1, 0.05, 30):
        energies[usable] = (costs @ np.append(shares[usable], 1))[:-1] - scores[usable]
        shares += (softmax(-energies / temperature, 1) - shares) / 2
    return rotamers[np.arange(len(scores)), shares.argmax(1)]
