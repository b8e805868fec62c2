"""The templates' ligands and metals, each laid in the model by its own site."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import gemmi
import numpy as np
from jaxtyping import Bool, Int
from scipy.optimize import least_squares
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from jaxthread.modelling.additives import ADDITIVES
from jaxthread.modelling.sites import CLASH, Match, Points, Residues, Unfit
from jaxthread.values.alignment import GAP
from jaxthread.values.carried import Bound, LeftOut
from jaxthread.values.surroundings import CONTACT, Ligand, moved

# Distances, in angstroms.
SHORTEST_BOND, BOND, METAL_BOND, HYDROGEN_BOND = 1.1, 1.95, 2.9, 3.4
SHELL = 7.0
"""The residues within this of a ligand are superposed to place it."""
MOST_RMSD = 2.0
ROOM, MOST_NUDGE = 2.8, 1.0
"""A ligand is moved away from atoms that are nearer than the first, by up to the second."""
MOST_STRAIN = 0.8
"""By which a bond to the protein may differ from the template's."""

LEAST_SHARE, LEAST_ALIGNED, LEAST_SIMILAR = 1 / 3, 0.8, 0.5
LEAST_HOLDERS = {"NA": 4, "K": 4}
"""Three hold any other ligand. These two are in most buffers."""
MAIN_CHAIN = ("N", "CA", "C", "O", "OXT")
POLAR = ("N", "O", "S")


@cache
def are_similar(first: str, second: str) -> bool:
    from Bio.Align import substitution_matrices

    return bool(substitution_matrices.load("BLOSUM62").get((first, second), 0) > 0)


def metals_in(ligand: Ligand) -> Bool[np.ndarray, " atom"]:
    return np.array([gemmi.Element(element).is_metal for element in ligand.elements])


def molecules(ligands: Sequence[Ligand]) -> list[list[Ligand]]:
    """Residues that are bonded to each other, as a sugar's are, stay together. Ions come last,
    since the others may help to hold them."""
    points = [one.positions[~metals_in(one)] for one in ligands]
    # Atoms that are nearer than any bond belong to alternatives for one place.
    gaps = np.array([[cdist(a, b).min(initial=np.inf) for a in points] for b in points])
    count, labels = connected_components((gaps > SHORTEST_BOND) & (gaps < BOND))
    found = [[ligands[i] for i in np.flatnonzero(labels == n).tolist()] for n in range(count)]
    return sorted(found, key=lambda parts: bool(metals_in(parts[0]).all()))


def joined(parts: Sequence[Ligand]) -> Ligand:
    return replace(
        parts[0],
        elements=tuple(element for part in parts for element in part.elements),
        positions=np.concatenate([part.positions for part in parts]),
        share=float(np.average([p.share for p in parts], weights=[len(p.names) for p in parts])),
    )


def polar_pairs(match: Match, ligand: Ligand, within: float) -> Int[np.ndarray, "pair 2"]:
    """Each of the ligand's atoms with the template's N, O and S atoms near it."""
    pairs = match.template.pairs(ligand.positions, within)
    return pairs[np.isin(match.template.names[pairs[:, 1]].astype("U1"), POLAR)]


def bonds_of(match: Match, ligand: Ligand) -> Int[np.ndarray, "bond 2"]:
    """Its atom and the template's, for each covalent bond and each bond to a metal."""
    near = polar_pairs(match, ligand, METAL_BOND)
    both = near[metals_in(ligand)[near[:, 0]]], polar_pairs(match, ligand, CLASH)
    return np.unique(np.concatenate(both), axis=0)


def side_chains_in(match: Match, pairs: Int[np.ndarray, "pair 2"]) -> Residues:
    atoms = pairs[~np.isin(match.template.names[pairs[:, 1]], MAIN_CHAIN), 1]
    return np.unique(match.template.residues[atoms])


def changes(match: Match, residues: Sequence[int]) -> str:
    """Such as "the template's H94 is Y91, D96 is not aligned"."""
    return "the template's " + ", ".join(
        f"{match.template.label(i)} is "
        + ("not aligned" if match.partners[i] == GAP else match.model.label(match.partners[i]))
        for i in residues
    )


def unlike(match: Match, residues: Residues) -> list[int]:
    theirs, ours = match.template.chain.sequence, match.model.chain.sequence
    pairs = zip(residues.tolist(), match.partners[residues], strict=True)
    return [j for j, i in pairs if i == GAP or not are_similar(theirs[j], ours[i])]


def check_conserved(match: Match, ligand: Ligand, site: Residues) -> None:
    bonds = bonds_of(match, ligand)
    anchors = side_chains_in(match, bonds)
    is_metal = metals_in(ligand)
    if not is_metal.any() and "ND2" in match.template.names[bonds[:, 1]]:
        raise Unfit("it is a glycan on an asparagine, and not a ligand")
    if lost := [i for i in anchors if not match.identical[i]]:
        raise Unfit(f"a residue that is bonded to it is not conserved: {changes(match, lost)}")
    if (aligned := len(match.aligned(site))) < LEAST_ALIGNED * len(site):
        raise Unfit(f"only {aligned} of the {len(site)} residues of its site are aligned")
    if is_metal.all():
        return
    if len(site) < 3:
        raise Unfit("it touches fewer than 3 residues")
    near = polar_pairs(match, ligand, HYDROGEN_BOND)
    holders = side_chains_in(match, near[np.isin(ligand.elements, POLAR)[near[:, 0]]])
    if (lost := unlike(match, holders)) and len(lost) >= LEAST_SIMILAR * len(holders):
        raise Unfit(f"its hydrogen bonds are not conserved: {changes(match, lost)}")
    # Any residue will do where only the main chain touches it.
    lining = side_chains_in(match, match.template.pairs(ligand.positions, CONTACT))
    if (similar := len(site) - len(unlike(match, lining))) < LEAST_SIMILAR * len(site):
        raise Unfit(f"only {similar} of the {len(site)} residues of its site are alike")


def check_free(ligand: Ligand, taken: Sequence[Bound]) -> None:
    """A metal may be bonded to another ligand."""
    for other in taken:
        least = np.where(metals_in(ligand)[:, None] != metals_in(other), SHORTEST_BOND, CLASH)
        if (cdist(ligand.positions, other.positions) < least).any():
            raise Unfit(f"its place is taken by {other.label} of {other.template}")


def check_held(match: Match, ion: Ligand, placed: Points, taken: Sequence[Bound]) -> None:
    holders = len({*match.template.residues[bonds_of(match, ion)[:, 1]]})
    for other in taken:
        near = cdist(placed, other.positions[np.isin(other.elements, POLAR)]) < HYDROGEN_BOND
        holders += int(near.sum())
    if holders < (least := LEAST_HOLDERS.get(ion.code, 3)):
        raise Unfit(
            f"it has {holders} of the {least} bonds that would set it apart from the buffer"
        )


def settled(match: Match, ligand: Ligand, start: Points) -> Points:
    """Moved a little, as one piece, to keep its bonds to the protein and to ease overlaps."""
    model, template = match.model, match.template
    bonds = np.array(
        [
            (own, twin, atom)
            for own, atom in bonds_of(match, ligand)
            for twin in np.flatnonzero(
                (model.residues == match.partners[template.residues[atom]])
                & (model.names == template.names[atom])
            )
        ],
        int,
    ).reshape(-1, 3)
    lengths = np.linalg.norm(
        ligand.positions[bonds[:, 0]] - template.positions[bonds[:, 2]], axis=1
    )
    near = model.pairs(start, ROOM + 2)
    is_bonded = np.isin(model.residues[near[:, 1]], model.residues[bonds[:, 1]])
    near = near[~is_bonded | (np.isin(model.names[near[:, 1]], MAIN_CHAIN[:2]))]
    centre = start.mean(0)

    def pose(step: np.ndarray) -> Points:
        return Rotation.from_rotvec(step[:3]).apply(start - centre) + centre + step[3:]

    def spans(points: Points, pairs: np.ndarray) -> np.ndarray:
        return np.linalg.norm(points[pairs[:, 0]] - model.positions[pairs[:, 1]], axis=1)

    def errors(step: np.ndarray) -> np.ndarray:
        points = pose(step)
        overlaps, drift = (ROOM - spans(points, near)).clip(0), (points - start) / len(start) ** 0.5
        return np.concatenate([2 * (spans(points, bonds) - lengths), overlaps, drift.ravel() / 2])

    step = least_squares(errors, np.zeros(6), max_nfev=30).x
    distance = np.linalg.norm(pose(step) - start) / len(start) ** 0.5
    points = pose(step * MOST_NUDGE / max(distance, MOST_NUDGE))
    if len(strained := bonds[abs(spans(points, bonds) - lengths) > MOST_STRAIN]):
        raise Unfit(f"{model.label(model.residues[strained[0, 1]])} is not placed to bond with it")
    if len(blocking := np.unique(model.residues[near[spans(points, near) < CLASH, 1]])):
        raise Unfit(f"it would overlap {', '.join(map(model.label, blocking))}")
    return points


def placed(match: Match, parts: Sequence[Ligand], taken: Sequence[Bound]) -> list[Bound]:
    """One molecule's residues in the model, or else `Unfit`."""
    if all(part.code in ADDITIVES for part in parts):
        raise Unfit(f"it is {ADDITIVES[parts[0].code]}")
    match.check_likely()
    if (ligand := joined(parts)).share < LEAST_SHARE:
        raise Unfit("most of its site is in another chain")
    site = match.template.near(ligand.positions, CONTACT)
    check_conserved(match, ligand, site)
    shell = match.aligned(match.template.near(ligand.positions, SHELL))
    if not len(site) or len(shell) < 3:
        raise Unfit("it lies beside no aligned part of the template")
    motion, offsets = match.fit(shell)
    if (rmsd := float(np.sqrt(np.mean(offsets**2)))) > MOST_RMSD:
        raise Unfit(f"its site has another shape in the model, with an RMSD of {rmsd:.1f} A")
    start = moved(ligand.positions, motion)
    check_free(replace(ligand, positions=start), taken)
    if metals_in(ligand).all():
        check_held(match, ligand, start, taken)
    ends = np.cumsum([len(part.names) for part in parts])[:-1]
    pieces = np.split(settled(match, ligand, start).astype(np.float32), ends)
    ours = tuple(match.partners[match.aligned(site)].tolist())
    identity = float(match.identical[site].mean())
    return [
        Bound(
            **vars(replace(part, positions=positions)),
            template=match.name,
            site=ours,
            identity=identity,
            rmsd=rmsd,
        )
        for part, positions in zip(parts, pieces, strict=True)
    ]


def carry_ligands(matches: Sequence[Match]) -> tuple[list[Bound], list[LeftOut]]:
    """Where two templates offer a ligand for one place, the earlier has it."""
    bound: list[Bound] = []
    left_out: list[LeftOut] = []
    for match in matches:
        surroundings = match.alignment.template.surroundings
        for parts in (
            molecules(surroundings.ligands) if surroundings and surroundings.ligands else ()
        ):
            try:
                bound += placed(match, parts, bound)
            except Unfit as unfit:
                left_out += [LeftOut(match.name, p.label, p.description, str(unfit)) for p in parts]
    return bound, left_out
