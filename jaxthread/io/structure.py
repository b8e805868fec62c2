"""Templates from PDB and mmCIF files, and from Biopython's chains."""

import itertools
import re
from pathlib import Path
from typing import Any

import numpy as np

from jaxthread.io.chains import Chain, protein_chains
from jaxthread.io.mmcif import read_mmcif
from jaxthread.io.pdb import read_pdb
from jaxthread.io.plddt import plddt_of
from jaxthread.io.residues import Entry, Site, atom_name, may_be_ligand
from jaxthread.io.surroundings import with_surroundings
from jaxthread.io.text import read_text, without_gz
from jaxthread.values.errors import InputError
from jaxthread.values.proteins import Atoms, Template

# The PDB numbers an entry's assemblies .pdb1, .pdb2 and so on.
STRUCTURE_SUFFIX = re.compile(r"\.(pdb\d*|ent|cif|mmcif)", re.IGNORECASE)
MMCIF_SUFFIXES = (".cif", ".mmcif")
MMCIF_OPENING = re.compile(r"(?:\s|#.*)*+data_", re.IGNORECASE)


def to_template(name: str, chain: Chain, entry: Entry) -> Template:
    residues = chain.residues
    counts = [len(residue.atoms) for residue in residues]
    names = np.array([atom for residue in residues for atom in residue.atoms], "S4")
    values = itertools.chain(*(atom for residue in residues for atom in residue.atoms.values()))
    table = np.fromiter(values, np.float32, 4 * len(names)).reshape(-1, 4)
    if not np.isfinite(positions := table[:, :3]).all():
        raise InputError(f"{name} has coordinates that are not numbers")
    indices, others = np.repeat(np.arange(len(residues)), counts), names != b"CA"
    means = (np.bincount(indices, table[:, 3]) / counts).astype(np.float32)
    b_factors = means if np.isfinite(means).all() and np.ptp(means) > 0 else None
    atoms = Atoms(indices[others].astype(np.int16), names[others], positions[others])
    return Template(
        name=name,
        chain=chain.id,
        sequence="".join(residue.letter for residue in residues),
        alpha_carbons=positions[~others],
        numbers=tuple(residue.site.number for residue in residues),
        atoms=atoms if others.any() else None,
        deposited=chain.deposited,
        b_factors=b_factors,
        plddt=None if b_factors is None else plddt_of(entry, residues, b_factors),
        description=entry.header.molecules.get(residues[0].site.chain) or entry.header.title,
    )


def from_biopython(chain: Any) -> Template:
    """A template from a `Bio.PDB.Chain.Chain`."""
    residues = [
        (
            Site(
                str(chain.id).strip(),
                f"{residue.id[1]}{residue.id[2].strip().upper()}",
                residue.get_resname().strip().upper(),
                residue.id[0] != " ",
            ),
            [(atom, *atom.coord) for atom in residue],
        )
        for residue in chain
    ]
    entry = Entry(
        (
            (site, [(atom_name(a.id), "", x, y, z, a.bfactor or 0) for a, x, y, z in atoms])
            for site, atoms in residues
        ),
        heterogens=[
            (site, [(a.id, "", a.element or "", x, y, z) for a, x, y, z in atoms])
            for site, atoms in residues
            if may_be_ligand(site)
        ],
    )
    name = "_".join(str(part).strip() for part in chain.get_full_id()[::2]).strip("_")
    if not (found := protein_chains(entry)):
        raise InputError(f"chain {name}: no amino acid with a C-alpha")
    return with_surroundings(entry, found[:1], [to_template(name or "template", found[0], entry)])[
        0
    ]


def read_entry(text: str, suffix: str) -> Entry:
    is_mmcif = suffix.lower() in MMCIF_SUFFIXES or MMCIF_OPENING.match(text)
    try:
        return read_mmcif(text) if is_mmcif else read_pdb(text)
    except (RuntimeError, ValueError, IndexError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"not a valid {'mmCIF' if is_mmcif else 'PDB'} file ({cause})") from error


def stem_of(path: Path) -> str:
    """Without a structure's ending, if it has one."""
    plain = without_gz(path)
    return plain.stem if STRUCTURE_SUFFIX.fullmatch(plain.suffix) else plain.name


def chains_in(text: str, stem: str, suffix: str = "") -> list[Template]:
    entry = read_entry(text, suffix)
    if not (found := protein_chains(entry)):
        raise InputError("no protein chain (expected PDB or mmCIF with C-alpha atoms)")
    templates = [
        to_template(f"{stem}_{chain.id}" if len(found) > 1 else stem, chain, entry)
        for chain in found
    ]
    return with_surroundings(entry, found, templates)


def read_chains(path: Path) -> list[Template]:
    """Every protein chain of the first model, named by the file's stem and, if several, chain."""
    text, plain = read_text(path), without_gz(path)
    try:
        return chains_in(text, plain.stem, plain.suffix)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def read_choices(path: Path, chain: str | None = None) -> list[Template]:
    """The named chain. With none named, one of each protein: its longest copy."""
    chains = read_chains(path)
    if chain is None:
        different: list[Template] = []
        for new in sorted(chains, key=len, reverse=True):
            if not any(is_copy(new, old) for old in different):
                different.append(new)
        return different
    named = [t for t in chains if t.chain == chain] or [
        t for t in chains if t.chain.upper() == chain.upper()
    ]
    if not named:
        present = ", ".join(repr(template.chain) for template in chains)
        raise InputError(f"{path}: no protein chain {chain!r}; it has {present}")
    return named[:1]


def is_copy(new: Template, old: Template) -> bool:
    return new.sequence in old.sequence or (
        new.deposited is not None and new.deposited == old.deposited
    )


def read_template(path: Path, chain: str | None = None) -> Template:
    """The named chain, or else the longest."""
    return read_choices(path, chain)[0]


def is_structure_file(path: Path) -> bool:
    return bool(STRUCTURE_SUFFIX.fullmatch(without_gz(path).suffix)) and not path.is_dir()


def structure_files(folder: Path) -> list[Path]:
    """The PDB and mmCIF files in a folder and the folders below it, hidden ones aside."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    files = sorted(
        path
        for path in folder.rglob("*")
        if is_structure_file(path)
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    if not files:
        raise InputError(f"{folder}: holds no .pdb, .ent, .cif or .mmcif file, gzipped or not")
    return files
