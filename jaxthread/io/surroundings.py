"""Each chain's ligands and assembly: from an entry, and as bytes for a library."""

import json
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import gemmi
import numpy as np

from jaxthread.io.chains import Chain
from jaxthread.io.residues import STANDARD, Entry, HeteroRow, Site, to_motion
from jaxthread.values.errors import InputError
from jaxthread.values.numbering import match_residues
from jaxthread.values.proteins import Template
from jaxthread.values.surroundings import CONTACT, MOST_COPIES, Ligand, Motion, Surroundings

LONGEST_SIDE_CHAIN = 7.5
"""From the C-alpha, in angstroms."""
LONGEST_PEPTIDE = 30
"""A longer chain in an assembly is a subunit."""


def element_of(site: Site, name: str, written: str) -> gemmi.Element:
    """Where none is written, an ion has its residue's name, and other atoms begin with theirs."""
    if (element := gemmi.Element(written.strip())).atomic_number:
        return element
    letters = "".join(filter(str.isalpha, name))
    is_whole = letters == site.name.rstrip("+-0123456789") or name[:2] in ("FE", "CL", "BR", "MG")
    whole = gemmi.Element(letters if is_whole and len(letters) < 3 else "")
    return whole if whole.atomic_number else gemmi.Element(letters[:1])


def to_ligand(site: Site, rows: Sequence[HeteroRow], description: str) -> Ligand | None:
    """In its first alternate location. None if it has no heavy atom, or a broken one."""
    atoms: dict[str, tuple[str, Sequence[str | float]]] = {}
    first = next((row[1] for row in rows if row[1]), "")
    for written, location, symbol, *place in rows:
        element = element_of(site, name := written.strip().upper(), symbol)
        if element.atomic_number > 1 and location in ("", first):
            # Some programs give every carbon of a ligand the name C.
            atoms[f"{element.name.upper()}{len(atoms)}" if name in atoms else name] = (
                element.name,
                place,
            )
    try:
        positions = np.array([place for _, place in atoms.values()], np.float32)
    except ValueError:
        return None
    if not atoms or not np.isfinite(positions).all():
        return None
    elements = tuple(element for element, _ in atoms.values())
    return Ligand(site.name, description, site.chain, site.number, (*atoms,), elements, positions)


def ligands_in(entry: Entry, chains: Sequence[Chain]) -> Iterator[Ligand]:
    linked = {residue.site for chain in chains for residue in chain.residues}
    deposited = {chain: {*names} - {*STANDARD} for chain, names in entry.sequences.items()}
    rows: dict[Site, list[HeteroRow]] = {}
    for site, run in entry.heterogens:
        if site not in linked and site.name not in deposited.get(site.chain, ()):
            rows.setdefault(site, []).extend(run)
    for site, run in rows.items():
        if ligand := to_ligand(site, run, entry.header.components.get(site.name, "")):
            yield ligand


def residues_touched(template: Template, ligands: Sequence[Ligand]) -> list[int]:
    """How many, by each ligand."""
    trace, (residues, positions) = template.alpha_carbons, template.all_atoms()
    reach = CONTACT + LONGEST_SIDE_CHAIN
    low, high, counts = trace.min(0) - reach, trace.max(0) + reach, []
    for ligand in ligands:
        least, most = ligand.positions.min(0), ligand.positions.max(0)
        if (least > high).any() or (most < low).any():
            counts.append(0)
            continue
        near = ((positions > least - CONTACT) & (positions < most + CONTACT)).all(1)
        squares = ((positions[near, None] - ligand.positions) ** 2).sum(-1)
        counts.append(len({*residues[near][(squares < CONTACT**2).any(1)].tolist()}))
    return counts


def motion_onto(target: Template, moving: Template) -> Motion | None:
    """None if they are different proteins. Copies mostly share their numbers, which is quick."""
    places = {label: i for i, label in enumerate(zip(target.numbers, target.sequence, strict=True))}
    labels = enumerate(zip(moving.numbers, moving.sequence, strict=True))
    pairs = np.array([(places[label], j) for j, label in labels if label in places])
    if len(pairs) < 0.8 * min(len(target), len(moving)):
        is_other = target.deposited and moving.deposited and target.deposited != moving.deposited
        found = None if is_other else match_residues(target.sequence, moving.sequence)
        pairs = pairs[:0] if found is None else found
    if len(pairs) < max(3, max(len(target), len(moving)) / 2):
        return None
    fixed, loose = (
        [gemmi.Position(*point) for point in chain.alpha_carbons[side].tolist()]
        for chain, side in zip((target, moving), pairs.T, strict=True)
    )
    return to_motion(gemmi.superpose_positions(fixed, loose).transform)


def proteins_among(templates: Sequence[Template]) -> list[tuple[int, Motion]]:
    """For each chain, the first copy of its protein, and the motion that lays that on it."""
    found: list[tuple[int, Motion]] = []
    for index, template in enumerate(templates):
        fits = ((i, motion_onto(template, templates[i])) for i in dict(found))
        found.append(next(((i, m) for i, m in fits if m is not None), (index, np.eye(4))))
    return found


def is_rigid(motion: Motion) -> bool:
    turn = motion[:3, :3]
    is_turn = np.isfinite(motion).all() and abs(turn @ turn.T - np.eye(3)).max() < 0.01
    return bool(is_turn and np.linalg.det(turn) > 0)


def assemblies_of(
    entry: Entry, chains: Sequence[Chain], templates: Sequence[Template]
) -> list[Surroundings]:
    """Each chain's first. Chains that merely lie side by side in a file are not taken for one."""
    ids = [chain.residues[0].site.chain for chain in chains]
    found = [Surroundings()] * len(chains)
    assemblies = entry.header.assemblies
    proteins = proteins_among(templates) if assemblies else []
    for assembly in assemblies:
        if not all(is_rigid(motion) for _, motion in assembly):
            continue
        members = [(i, m) for named, m in assembly for i, id in enumerate(ids) if id in named]
        subunits = [proteins[i][0] for i, _ in members if len(templates[i]) > LONGEST_PEPTIDE]
        for place, (index, motion) in enumerate(members):
            if found[index].copies:
                continue
            protein, fit = proteins[index]
            others = [
                (i, m)
                for other, (i, m) in enumerate(members)
                if other != place and proteins[i][0] == protein
            ]
            partners, back = len(subunits) - subunits.count(protein), np.linalg.inv(motion)
            kept = [] if partners or len(others) >= MOST_COPIES else others
            motions = tuple(back @ m @ proteins[i][1] @ np.linalg.inv(fit) for i, m in kept)
            found[index] = Surroundings((), len(others) + 1, motions, partners)
    return found


def with_surroundings(
    entry: Entry, chains: Sequence[Chain], templates: Sequence[Template]
) -> list[Template]:
    ligands = list(ligands_in(entry, chains))
    touched = np.array([residues_touched(t, ligands) if ligands else [] for t in templates])
    shares = (touched / np.maximum(touched.sum(0), 1)).round(2).tolist()
    found = []
    for template, assembly, own in zip(
        templates, assemblies_of(entry, chains, templates), shares, strict=True
    ):
        bound = tuple(replace(one, share=s) for one, s in zip(ligands, own, strict=True) if s)
        found.append(replace(template, surroundings=replace(assembly, ligands=bound)))
    return found


def surroundings_to_bytes(surroundings: Surroundings) -> bytes:
    """Compressed JSON, with positions in thousandths of an angstrom. Libraries store this."""
    ligands = [
        vars(one) | {"positions": np.rint(one.positions * 1000.0).astype(int).tolist()}
        for one in surroundings.ligands
    ]
    motions = [motion.round(6).tolist() for motion in surroundings.motions]
    plain = vars(surroundings) | {"ligands": ligands, "motions": motions}
    return zlib.compress(json.dumps(plain, separators=(",", ":")).encode())


def surroundings_from_bytes(stored: bytes) -> Surroundings:
    try:
        plain = json.loads(zlib.decompress(stored))
        for one in plain["ligands"]:
            one["names"], one["elements"] = tuple(one["names"]), tuple(one["elements"])
            one["positions"] = (np.array(one["positions"]) / 1000).astype(np.float32)
        ligands = tuple(Ligand(**one) for one in plain["ligands"])
        motions = tuple(np.array(motion) for motion in plain["motions"])
        return Surroundings(**plain | {"ligands": ligands, "motions": motions})
    except (zlib.error, ValueError, KeyError, TypeError) as error:
        raise InputError(f"a template's stored ligands are damaged ({error})") from error
