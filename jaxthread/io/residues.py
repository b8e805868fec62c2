"""Amino acids from the rows of a coordinate file, whatever its format and whoever named them."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import NamedTuple

import gemmi
import numpy as np

from jaxthread.features.geometry import LONGEST_STEP
from jaxthread.values.errors import InputError
from jaxthread.values.proteins import AMINO_ACIDS
from jaxthread.values.surroundings import Motion

STANDARD = dict(
    zip(
        gemmi.expand_one_letter_sequence(AMINO_ACIDS, gemmi.ResidueKind.AA),
        AMINO_ACIDS,
        strict=True,
    )
)
FORCE_FIELD_NAMES = {
    **dict.fromkeys(("HID", "HIE", "HIP", "HSD", "HSE", "HSP"), "H"),
    **dict.fromkeys(("CYX", "CYM", "CYN"), "C"),
    **dict.fromkeys(("ASH", "AS4"), "D"),
    **dict.fromkeys(("GLH", "GL4"), "E"),
    **dict.fromkeys(("LYN", "LSN"), "K"),
    **dict.fromkeys(("ARN", "AR0"), "R"),
    **{"TYM": "Y", "QLN": "Q"},
}
"""Protonation states, as Amber, CHARMM, GROMACS and PDB2PQR name them."""
FORCE_FIELD_ATOMS = {
    **dict.fromkeys(("OT1", "OC1", "O1"), "O"),
    **dict.fromkeys(("OT2", "OC2", "O2"), "OXT"),
}
SHARED_ATOMS = ("N", "CA", "C", "O", "CB")
WATERS = ("HOH", "WAT", "SOL", "TIP")
CALCIUM = ("CA", "CA2", "CA2+", "CAL")
SHORTEST_STEP = 2.4
"""Two backbone atoms of one name that are nearer than this, in angstroms, are one in two places."""

Row = tuple[str, str, str | float, str | float, str | float, str | float]
"""An atom's `atom_name`, alternate location, x, y, z and B-factor."""
HeteroRow = tuple[str, str, str, str | float, str | float, str | float]
"""An atom's name as written, alternate location, element, x, y and z."""
Assembly = Sequence[tuple[Collection[str], Motion]]
"""Sets of chains, by the author's ids, each with a motion that puts them in it."""


class Site(NamedTuple):
    """What a row says about its residue."""

    chain: str
    number: str
    """With its insertion code."""
    name: str
    hetero: bool
    segment: str = ""
    part: int | str = 0
    """Changes at a TER record, or with mmCIF's `label_asym_id`."""


@dataclass(frozen=True)
class Header:
    """What a file says of its molecules."""

    title: str = ""
    molecules: Mapping[str, str] = field(default_factory=dict)
    """Each chain's name."""
    components: Mapping[str, str] = field(default_factory=dict)
    """The chemical name behind each residue's code."""
    assemblies: Sequence[Assembly] = ()


@dataclass(frozen=True)
class Entry:
    """What matters in a coordinate file's first model."""

    rows: Iterable[tuple[Site, Sequence[Row]]]
    sequences: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Each chain's deposited residue names."""
    parents: Mapping[str, str] = field(default_factory=dict)
    """The file's own word on what its modified residues stand for."""
    measured: bool = False
    """Whether it has a unit cell or an experimental method."""
    predicted: bool = False
    """Whether it says that its B-factors are pLDDT."""
    heterogens: Sequence[tuple[Site, Sequence[HeteroRow]]] = ()
    """The residues for which `may_be_ligand` holds, with their atoms of every element."""
    header: Header = field(default_factory=Header)


class Residue(NamedTuple):
    site: Site
    letter: str
    modified: bool
    atoms: dict[str, tuple[float, float, float, float]]
    """The heavy ones, in the file's order: x, y, z and B-factor."""

    @property
    def number(self) -> int:
        return int(self.site.number.rstrip("ABCDEFGHIJKLMNOPQRSTUVWXYZ"))

    def distance(self, other: "Residue") -> float:
        return math.dist(self.atoms["CA"][:3], other.atoms["CA"][:3])

    def is_bonded(self, other: "Residue") -> bool:
        return self.distance(other) < LONGEST_STEP


@cache
def unmodified_letter(name: str) -> str | None:
    """Names of four letters mark a terminus, as NLYS does, or a state, as HISE and CYS2 do."""
    plain = STANDARD | FORCE_FIELD_NAMES
    terminal = name[1:] if len(name) == 4 and name[0] in "NC" else ""
    return plain.get(terminal) or plain.get(name[:3] if len(name) == 4 else name)


@cache
def tabulated_letter(name: str) -> str | None:
    known = gemmi.find_tabulated_residue(name)
    is_acid = known is not None and known.is_amino_acid()
    if is_acid and known.one_letter_code.strip():
        return known.one_letter_code.upper()
    from Bio.Data.PDBData import protein_letters_3to1_extended as parents

    return parents.get(name) or ("X" if is_acid else None)


def parent_letter(name: str, parents: Mapping[str, str]) -> str | None:
    """The code of the residue or of its parent; None if it is no known amino acid."""
    declared = None if name in ("SEC", "PYL") else STANDARD.get(parents.get(name, ""))
    return STANDARD.get(name) or declared or unmodified_letter(name) or tabulated_letter(name)


@cache
def is_monomer(name: str) -> bool:
    known = gemmi.find_tabulated_residue(name)
    return bool(unmodified_letter(name)) or (known is not None and known.is_nucleic_acid())


def may_be_ligand(site: Site) -> bool:
    """Simulation programs write ions and cofactors as ATOM records."""
    return (site.hetero or not is_monomer(site.name)) and not site.name.startswith(WATERS)


def one_line(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def to_motion(transform: gemmi.Transform) -> Motion:
    return np.vstack([np.c_[transform.mat.tolist(), transform.vec.tolist()], [0, 0, 0, 1]])


@lru_cache(maxsize=4096)
def atom_name(written: str) -> str:
    """As the PDB names it, or "" for a hydrogen, a lone pair or a virtual site."""
    name = written.strip().upper()
    is_heavy = name.startswith(("C", "N", "O", "S")) and name.isascii()
    return FORCE_FIELD_ATOMS.get(name, name) if is_heavy else ""


def b_factor(written: str | float) -> float:
    try:
        return float(written)
    except ValueError:
        return math.nan


def parsed(site: Site, rows: Iterable[Row]) -> dict[str, tuple[float, float, float, float]]:
    try:
        return {name: (float(x), float(y), float(z), b_factor(b)) for name, _, x, y, z, b in rows}
    except ValueError:
        raise InputError(
            f"{site.name} {site.number} has coordinates that are not numbers"
        ) from None


def residues_in(site: Site, run: Sequence[Row]) -> list[dict[str, Row]]:
    """The first row for each atom. Neighbours that share a name and a number arrive as one run."""
    rows = [row for row in run if row[0]]
    atoms = {row[0]: row for row in rows}
    if len(atoms) == len(rows):
        return [atoms]
    found: list[dict[str, Row]] = [{}]
    for row in rows:
        if row[0] == rows[0][0] and (old := found[-1].get(row[0])):
            places = (parsed(site, [both])[row[0]][:3] for both in (old, row))
            is_alternate = old[1] and row[1] not in ("", old[1])
            if not is_alternate and math.dist(*places) >= SHORTEST_STEP:
                found.append({})
        found[-1].setdefault(row[0], row)
    return found


def gathered(entry: Entry) -> list[tuple[Site, dict[str, Row]]]:
    """Each residue's atoms, though other residues' rows may lie between them."""
    found: list[tuple[Site, dict[str, Row]]] = []
    latest: dict[Site, dict[str, Row]] = {}
    for site, run in entry.rows:
        for atoms in residues_in(site, run):
            earlier = latest.get(site)
            if earlier is None or (earlier.keys() & atoms.keys() & {"N", "CA"}):
                latest[site] = atoms
                found.append((site, atoms))
            else:
                earlier.update(atoms | earlier)
    return found


def to_residue(site: Site, rows: Mapping[str, Row], parents: Mapping[str, str]) -> Residue | None:
    """None if it is no amino acid. A modified one keeps only the atoms that any parent has."""
    if "CA" not in rows or site.name in CALCIUM:
        return None
    letter = parent_letter(site.name, parents)
    if not (letter or len(rows) == 1 or ("N" in rows and "C" in rows)):
        return None
    modified = not unmodified_letter(site.name) or parents.get(site.name, site.name) != site.name
    atoms = parsed(
        site, [r for r in rows.values() if r[0] in SHARED_ATOMS] if modified else rows.values()
    )
    if letter == "I" and "CD" in atoms:  # as CHARMM and GROMACS call it
        atoms["CD1"] = atoms.pop("CD")
    return Residue(site, letter or "X", modified, atoms)


def amino_acids(entry: Entry) -> Iterator[Residue]:
    """Those that have a C-alpha, in the file's order, each in its first alternate location."""
    seen: dict[tuple[object, ...], tuple[str, Residue]] = {}
    previous = None
    for site, rows in gathered(entry):
        if (residue := to_residue(site, rows, entry.parents)) is None:
            continue
        place, location = (site.chain, site.segment, site.part, site.number), rows["CA"][1]
        if place in seen:
            first_location, first = seen[place]
            overlaps = first is previous and first.distance(residue) < SHORTEST_STEP
            if overlaps or (location and first_location not in ("", location)):
                continue
        seen[place], previous = (location, residue), residue
        yield residue
