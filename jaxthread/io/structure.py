"""Protein chains from PDB and mmCIF files."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import gemmi
import numpy as np

from jaxthread.features.geometry import LONGEST_STEP
from jaxthread.io.text import read_text, without_gz
from jaxthread.values.errors import InputError
from jaxthread.values.proteins import AMINO_ACIDS, LEAST_PLDDT, Atoms, Template

# The PDB numbers an entry's assemblies .pdb1, .pdb2 and so on.
STRUCTURE_SUFFIX = re.compile(r"\.(pdb\d*|ent|cif|mmcif)", re.IGNORECASE)
MMCIF_SUFFIXES = (".cif", ".mmcif")

# Protonation states, as Amber and CHARMM name them.
FORCE_FIELD_NAMES = {
    **dict.fromkeys(("HID", "HIE", "HIP", "HSD", "HSE", "HSP"), "H"),
    **{"CYX": "C", "CYM": "C", "ASH": "D", "GLH": "E", "LYN": "K"},
}
UNMODIFIED = {
    *gemmi.expand_one_letter_sequence(AMINO_ACIDS, gemmi.ResidueKind.AA),
    *FORCE_FIELD_NAMES,
}
SHARED_ATOMS = ("N", "C", "O", "CB")
EXPERIMENT = re.compile("DIFFRACTION|NMR|ELECTRON", re.IGNORECASE)
PREDICTED = re.compile(r"^(TITLE +(ALPHAFOLD|ESMFOLD) |_ma_qa_metric\.)", re.MULTILINE)


class Residue(NamedTuple):
    """A residue that has an atom named CA, as either parser reports it."""

    name: str
    number: str
    hetero: bool
    atoms: dict[str, list[float]]
    """Heavy ones only."""
    b_factors: set[float]


def parent_letter(name: str) -> str | None:
    """The code of the residue or of its unmodified parent; None if it is no known amino acid."""
    if name in FORCE_FIELD_NAMES:
        return FORCE_FIELD_NAMES[name]
    known = gemmi.find_tabulated_residue(name)
    if known is not None and known.is_amino_acid():
        return known.one_letter_code.strip().upper() or "X"
    return None


def one_letter(residue: Residue) -> str | None:
    has_backbone = "N" in residue.atoms and "C" in residue.atoms
    return parent_letter(residue.name.upper()) or ("X" if has_backbone else None)


def protein_residues(residues: Iterable[Residue]) -> list[Residue]:
    """The amino acids of the chain itself: a HETATM one that is bonded to no other is a ligand."""
    acids = [residue for residue in residues if one_letter(residue)]
    steps = np.diff(np.reshape([residue.atoms["CA"] for residue in acids], (-1, 3)), axis=0)
    bonded = np.pad(np.linalg.norm(steps, axis=1) < LONGEST_STEP, 1)
    return [r for i, r in enumerate(acids) if not r.hetero or bonded[i] or bonded[i + 1]]


def other_atoms(residues: list[Residue]) -> Atoms | None:
    """A modified residue keeps only the atoms that it shares with any parent."""
    found = [
        (index, name, position)
        for index, residue in enumerate(residues)
        for name, position in residue.atoms.items()
        if name != "CA" and name.isascii() and (name in SHARED_ATOMS or residue.name in UNMODIFIED)
    ]
    if not found:
        return None
    indices, names, positions = zip(*found, strict=True)
    return Atoms(
        np.array(indices, np.int16), np.array(names, "S4"), np.array(positions, np.float32)
    )


def plddt_of(residues: list[Residue], declared: bool) -> np.ndarray | None:
    """Predictors put pLDDT in the B-factor column, on a scale of 100 or 1.

    ColabFold's files do not say so. They show it by one value for all atoms of each residue.
    """
    values = np.array([np.mean(list(residue.b_factors)) for residue in residues], np.float32)
    if np.ptp(values) == 0 or not 0 <= values.min() <= values.max() <= 100:
        return None
    values *= 100 if values.max() <= 1 else 1
    by_residue = all(len(r.b_factors) == 1 and len(r.atoms) > 2 for r in residues)
    return values if declared or (by_residue and np.median(values) >= LEAST_PLDDT) else None


def to_template(name: str, chain: str, residues: list[Residue], **rest: Any) -> Template:
    positions = np.array([residue.atoms["CA"] for residue in residues], np.float32)
    if not np.isfinite(positions).all():
        raise InputError(f"{name} has coordinates that are not numbers")
    return Template(
        name=name,
        chain=chain,
        sequence="".join(one_letter(residue) or "X" for residue in residues),
        alpha_carbons=positions,
        numbers=tuple(residue.number for residue in residues),
        atoms=other_atoms(residues),
        **rest,
    )


def from_biopython(chain: Any) -> Template:
    """A template from a `Bio.PDB.Chain.Chain`."""
    residues = protein_residues(
        Residue(
            residue.get_resname().strip(),
            f"{residue.id[1]}{residue.id[2].strip()}",
            residue.id[0] != " ",
            {
                a.id: a.coord.tolist()
                for a in residue
                if a.element not in ("H", "D") or a.id == "CA"
            },
            {atom.bfactor for atom in residue},
        )
        for residue in chain
        if "CA" in residue
    )
    name = "_".join(str(part).strip() for part in chain.get_full_id()[::2]).strip("_")
    if not residues:
        raise InputError(f"chain {name}: no amino acid with a C-alpha")
    return to_template(
        name or "template", str(chain.id).strip(), residues, plddt=plddt_of(residues, False)
    )


def chain_residues(chain: gemmi.Chain) -> Iterable[Residue]:
    for residue in chain.first_conformer():
        heavy = [atom for atom in residue.first_conformer() if not atom.is_hydrogen()]
        atoms = {atom.name.upper(): atom.pos.tolist() for atom in heavy}
        if "CA" in atoms:
            hetero = residue.het_flag == "H"
            yield Residue(residue.name, str(residue.seqid), hetero, atoms, {a.b_iso for a in heavy})


def deposited_sequence(structure: gemmi.Structure, chain: gemmi.Chain) -> str | None:
    polymer = chain.get_polymer()
    entity = structure.get_entity_of(polymer) if len(polymer) else None
    names = map(gemmi.Entity.first_mon, entity.full_sequence if entity else ())
    return "".join(parent_letter(name) or "X" for name in names) or None


def parse(path: Path, text: str) -> gemmi.Structure:
    try:
        if without_gz(path).suffix.lower() in MMCIF_SUFFIXES:
            structure = gemmi.make_structure_from_block(gemmi.cif.read_string(text)[0])
        else:
            # Old entries use columns 73-80 for a line number, which gemmi refuses as a charge.
            structure = gemmi.read_pdb_string(text, max_line_length=72)
    except (RuntimeError, ValueError, IndexError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{path}: not a valid PDB or mmCIF file ({cause})") from error
    structure.merge_chain_parts()
    structure.setup_entities()
    return structure


def read_chains(path: Path) -> list[Template]:
    """Every protein chain of the first model, named by the file's stem and, if several, chain."""
    text = read_text(path)
    structure = parse(path, text)
    method = dict(structure.info.items()).get("_exptl.method", "")
    measured = structure.cell.is_crystal() or bool(EXPERIMENT.search(method))
    declared = not measured and bool(PREDICTED.search(text))
    found = [
        (chain, residues)
        for chain in (structure[0] if len(structure) else ())
        if (residues := protein_residues(chain_residues(chain)))
    ]
    if not found:
        raise InputError(f"{path}: no protein chain (expected PDB or mmCIF with C-alpha atoms)")
    stem = without_gz(path).stem
    try:
        return [
            to_template(
                f"{stem}_{chain.name}" if len(found) > 1 else stem,
                chain.name,
                residues,
                deposited=deposited_sequence(structure, chain),
                plddt=None if measured else plddt_of(residues, declared),
            )
            for chain, residues in found
        ]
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
