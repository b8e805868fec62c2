"""One chain as PDB or mmCIF."""

import re
import string
from pathlib import Path

import gemmi
import numpy as np

from jaxthread.io.plddt import OUR_TITLE
from jaxthread.io.text import is_stream, without_gz, write_text
from jaxthread.values.errors import InputError
from jaxthread.values.proteins import Template

NO_DATE = "1970-01-01"


def check_model_path(path: Path) -> None:
    if without_gz(path).suffix.lower() not in (".pdb", ".cif") and not is_stream(path):
        raise InputError(f"{path}: a model's name must end in .pdb or .cif, with or without .gz")


def residue_name(letter: str) -> str:
    return gemmi.expand_one_letter(letter, gemmi.ResidueKind.AA) or "UNK"


def pdb_labels(template: Template) -> tuple[str, tuple[str, ...]]:
    """The author's chain and numbers, or others where those would not fit a PDB file."""
    numbers = template.numbers
    if len({*numbers}) < len(numbers) or not all(
        re.fullmatch(r"(-\d{1,3}|\d{1,4})[A-Za-z]?", n) for n in numbers
    ):
        numbers = tuple(str(i + 1) for i in range(len(template)))
    return template.chain if re.fullmatch("[A-Za-z0-9]", template.chain) else "A", numbers


def to_atom(name: str, element: str, position: np.ndarray, b_factor: float) -> gemmi.Atom:
    atom = gemmi.Atom()
    atom.name, atom.element, atom.occ = name, gemmi.Element(element), 1.0
    atom.pos = gemmi.Position(*position.astype(float).round(3))
    atom.b_iso = round(float(b_factor), 2)
    return atom


def to_structure(template: Template) -> gemmi.Structure:
    """Chain A, numbered along the full sequence from 1, with any pLDDT as the B-factor."""
    sequence, places = template.in_full()
    atoms: list[list[tuple[str, np.ndarray]]] = [
        [("CA", place)] for place in template.alpha_carbons
    ]
    for index, name, position in zip(*template.atoms or (), strict=True):
        atoms[index].insert(0 if name == b"N" else len(atoms[index]), (name.decode(), position))
    chain = gemmi.Chain("A")
    for index, number in enumerate((places + 1).tolist()):
        residue = gemmi.Residue()
        residue.name, residue.subchain = residue_name(template.sequence[index]), "A"
        residue.seqid, residue.label_seq = gemmi.SeqId(number, " "), number
        residue.het_flag, residue.entity_type = "A", gemmi.EntityType.Polymer
        b_factor = 0 if template.plddt is None else template.plddt[index]
        for name, position in atoms[index]:
            residue.add_atom(to_atom(name, name[:1], position, b_factor))
        chain.add_residue(residue)
    entity = gemmi.Entity("1")
    entity.entity_type, entity.polymer_type = gemmi.EntityType.Polymer, gemmi.PolymerType.PeptideL
    entity.subchains, entity.full_sequence = ["A"], [residue_name(letter) for letter in sequence]
    model, structure = gemmi.Model(1), gemmi.Structure()
    model.add_chain(chain)
    structure.name, structure.spacegroup_hm = "protein", "P 1"
    if template.plddt is not None:
        structure.info["_struct.title"] = OUR_TITLE
    structure.add_model(model)
    structure.entities.append(entity)
    return structure


def as_pdb(template: Template, as_author: bool = False) -> str:
    structure = to_structure(template)
    if as_author:
        structure[0][0].name, numbers = pdb_labels(template)
        for residue, number in zip(structure[0][0], numbers, strict=True):
            # Given the two as one string, gemmi would put the insertion code in lower case.
            digits = number.rstrip(string.ascii_letters)
            residue.seqid = gemmi.SeqId(int(digits), number[len(digits) :] or " ")
    return pdb_text(structure)


def pdb_text(structure: gemmi.Structure) -> str:
    # mkdssp takes a file that does not begin with HEADER for mmCIF.
    return f"{'HEADER    PROTEIN':<80}\n" + structure.make_pdb_string()


def set_table(block: gemmi.cif.Block, category: str, **columns: object) -> None:
    """A column that is no list or range has its one value in every row."""
    lists = {name: [*v] for name, v in columns.items() if isinstance(v, list | range)}
    rows = max(map(len, lists.values()), default=1)
    block.set_mmcif_category(category, {k: lists.get(k, [v] * rows) for k, v in columns.items()})


def to_document(template: Template) -> gemmi.cif.Document:
    """With the tables that mkdssp, AlphaFold and Boltz need beyond the atoms."""
    structure = to_structure(template)
    document = structure.make_mmcif_document(gemmi.MmcifOutputGroups(True, auth_all=True))
    block, names = document.sole_block(), structure.entities[0].full_sequence
    resolved = {residue.label_seq for residue in structure[0][0]}
    kinds = sorted(set(names))
    types = ["peptide linking" if name == "GLY" else "L-peptide linking" for name in kinds]
    block.set_mmcif_category("_chem_comp", {"id": kinds, "type": types})
    numbers = list(range(1, len(names) + 1))
    set_table(block, "_entity_poly_seq", entity_id="1", num=numbers, mon_id=names, hetero="n")
    seen = [name if number in resolved else None for number, name in enumerate(names, 1)]
    set_table(
        block,
        "_pdbx_poly_seq_scheme",
        **{"asym_id": "A", "entity_id": "1", "seq_id": numbers, "mon_id": names},
        **{"ndb_seq_num": numbers, "pdb_seq_num": numbers, "pdb_mon_id": seen, "auth_mon_id": seen},
        auth_seq_num=[number if number in resolved else None for number in numbers],
        **{"pdb_strand_id": "A", "pdb_ins_code": False, "hetero": "n"},
    )
    revision = {
        "ordinal": 1,
        "data_content_type": "Structure model",
        "major_revision": 1,
        "minor_revision": 0,
        "revision_date": NO_DATE,
    }
    set_table(block, "_pdbx_audit_revision_history", **revision)
    return document


def as_mmcif(template: Template) -> str:
    return to_document(template).as_string()


def is_mmcif(path: Path) -> bool:
    """By the name's ending. A stream gets PDB."""
    check_model_path(path)
    return without_gz(path).suffix.lower() == ".cif"


def text_for(path: Path, template: Template) -> str:
    return as_mmcif(template) if is_mmcif(path) else as_pdb(template)


def write_chain(path: Path, template: Template) -> None:
    write_text(path, text_for(path, template))
