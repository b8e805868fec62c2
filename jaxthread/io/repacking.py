"""A whole structure file, whose side chains are replaced while all else in it stays."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import gemmi
import numpy as np
from jaxtyping import Bool, Float

from jaxthread.io.chains import protein_chains
from jaxthread.io.coordinates import check_model_path, residue_name
from jaxthread.io.overwriting import Inputs, check_not_input
from jaxthread.io.residues import SHARED_ATOMS, atom_name, unmodified_letter
from jaxthread.io.structure import MMCIF_OPENING, read_entry, to_template
from jaxthread.io.text import read_text, without_gz, write_text
from jaxthread.values.atoms import ATOM_NAMES, SIDE_CHAINS
from jaxthread.values.errors import InputError
from jaxthread.values.proteins import Template, residue_indices

MOST_RESIDUES = 16_000
BOND, METAL_BOND = 1.95, 2.7
"""A side chain that is nearer than this to a ligand's atom, in angstroms, is bound to it."""
LINE_NUMBER = re.compile(r"^(.{72}).{4}[ \d]{3}\d *$", re.MULTILINE)
"""Old entries count their lines where the element and the charge now go."""
LONG_NAME = re.compile(r"^(ATOM.{13})(\w{4}.)", re.MULTILINE)


class Packable(NamedTuple):
    structure: gemmi.Structure
    chains: list[Template]
    """A residue whose side chain stays as it is has the letter X."""
    residues: list[gemmi.Residue]
    """Of `structure`, for each residue of `chains`."""
    others: Float[np.ndarray, "atom 3"]
    """The heavy atoms that stay, backbones aside."""
    elements: list[str]


def chains_in(text: str) -> list[Template]:
    entry = read_entry(text, "")
    found = protein_chains(entry)
    if not 0 < (count := sum(len(chain.residues) for chain in found)) <= MOST_RESIDUES:
        raise InputError(f"has {count:,} amino acids in chains; pack takes 1 to {MOST_RESIDUES:,}")
    return [to_template(f"chain {chain.id}", chain, entry) for chain in found]


def first_model(text: str, chain_ids: set[str]) -> gemmi.Structure:
    def shortened(found: re.Match[str]) -> str:
        """gemmi would take the last letter of a name such as HISE for a part of the chain's."""
        letter = found[2][3:] not in chain_ids and unmodified_letter(found[2][:4].upper())
        return f"{found[1]}{residue_name(letter)} {found[2][4]}" if letter else found[0]

    if MMCIF_OPENING.match(text):
        blocks = gemmi.cif.read_string(text)
        block = next(b for b in blocks if len(b.find_mmcif_category("_atom_site.")))
        structure = gemmi.make_structure_from_block(block)
    else:
        lines = "".join(f"{line.lstrip():<80}\n" for line in text.split("\n"))
        lines = LONG_NAME.sub(shortened, LINE_NUMBER.sub(r"\1", lines))
        structure = gemmi.read_pdb_string(lines, split_chain_on_ter=True)
    if not len(structure):
        raise ValueError("its atoms lack a column that the format requires")
    del structure[1:]
    return structure


def residues_of(chains: list[Template], model: gemmi.Model) -> list[gemmi.Residue]:
    """Found by their C-alphas. A second amino acid that the file offers for one place goes."""
    for chain in model:
        for i in reversed(range(1, len(chain))):
            alpha = chain[i].find_atom("CA", "*")
            if alpha and alpha.has_altloc() and chain[i].seqid == chain[i - 1].seqid:
                del chain[i]
    known = {
        np.array(one.atom.pos.tolist(), np.float32).tobytes(): one.residue
        for one in model.all()
        if atom_name(one.atom.name) == "CA"
    }
    found = dict[int, gemmi.Residue]()
    for template in chains:
        for number, alpha in zip(template.numbers, template.alpha_carbons, strict=True):
            residue = known.get(alpha.tobytes())
            if residue is None or id(residue) in found or str(residue.seqid).upper() != number:
                raise ValueError(f"residue {number} of chain {template.chain} is not told apart")
            found[id(residue)] = residue
    return list(found.values())


def side_chain(residue: gemmi.Residue) -> list[gemmi.Atom]:
    return [
        atom
        for atom in residue.first_conformer()
        if atom_name(atom.name) not in ("", "OXT", *SHARED_ATOMS) or atom.element.name == "P"
    ]


def positions_of(atoms: list[gemmi.Atom]) -> Float[np.ndarray, "atom 3"]:
    return np.array([atom.pos.tolist() for atom in atoms]).reshape(-1, 3)


def staying(
    residues: list[gemmi.Residue], ligands: list[gemmi.Atom]
) -> Bool[np.ndarray, " residue"]:
    """Modified residues, and whole side chains that are bound to a ligand or a metal."""
    from scipy.spatial import KDTree  # slow to import

    tree, stays = KDTree(positions_of(ligands)), []
    reaches = np.array([METAL_BOND if atom.element.is_metal else BOND for atom in ligands] + [0])
    for residue in residues:
        letter, atoms = unmodified_letter(residue.name.upper()), side_chain(residue)
        gaps, nearest = tree.query(positions_of(atoms))
        is_whole = letter and len(atoms) >= len(SIDE_CHAINS[letter].split()) - 1
        stays.append(not letter or (is_whole and (gaps < reaches[nearest]).any()))
    return np.array(stays, bool)


def read_packable(path: Path) -> Packable:
    text = read_text(path)
    try:
        chains = chains_in(text)
        structure = first_model(text, {chain.chain for chain in chains})
        residues = residues_of(chains, structure[0])
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (RuntimeError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise InputError(
            f"{path}: cannot be written back as it is ({cause}); save it as standard PDB or mmCIF"
        ) from error
    own = set(map(id, residues))
    rest = [c for c in structure[0].all() if id(c.residue) not in own and not c.atom.is_hydrogen()]
    stays = staying(residues, [one.atom for one in rest if not one.residue.is_water()])
    fixed = [one.atom for one in rest]
    fixed += [atom for i in np.flatnonzero(stays) for atom in side_chain(residues[i])]
    letters = iter(np.where(stays, "X", list("".join(chain.sequence for chain in chains))))
    chains = [replace(c, sequence="".join(next(letters) for _ in c.sequence)) for c in chains]
    return Packable(
        structure, chains, residues, positions_of(fixed), [a.element.name for a in fixed]
    )


def put_in(packable: Packable, atoms: Float[np.ndarray, "residue 15 3"]) -> None:
    """A residue's new atoms have its C-alpha's B-factor. Its hydrogens would no longer fit."""
    sequence = "".join(chain.sequence for chain in packable.chains)
    names = ATOM_NAMES[residue_indices(sequence)].astype(str)
    for letter, residue, slots, positions in zip(
        sequence, packable.residues, names, atoms, strict=True
    ):
        if letter == "X":
            continue
        b_factors = {atom_name(atom.name): atom.b_iso for atom in reversed(residue)}
        del residue[:]
        residue.name = residue_name(letter)
        for slot in np.flatnonzero(np.isfinite(positions[:, 0])):
            atom, name = gemmi.Atom(), slots[slot]
            atom.name, atom.element, atom.occ = name, gemmi.Element(name[0]), 1.0
            atom.pos = gemmi.Position(*positions[slot].round(3))
            atom.b_iso = b_factors.get(name if slot < 4 else "CA", b_factors["CA"])
            residue.add_atom(atom)


def write_structure(path: Path, structure: gemmi.Structure, inputs: Inputs = ()) -> None:
    check_model_path(path)
    check_not_input(path, inputs)
    structure.setup_entities()
    if without_gz(path).suffix.lower() == ".cif":
        structure.assign_label_seq_id()
        groups = gemmi.MmcifOutputGroups(True, auth_all=True)
        write_text(path, structure.make_mmcif_document(groups).as_string())
    elif any(len(c.name) > 1 or any(len(r.name) > 3 for r in c) for c in structure[0]):
        raise InputError(
            f"{path}: the PDB format has no room for these chains' or ligands' names; write a .cif"
        )
    else:
        write_text(path, structure.make_pdb_string())
