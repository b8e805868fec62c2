"""A C-alpha trace as PDB or mmCIF."""

from pathlib import Path

import gemmi
import numpy as np
from jaxtyping import Float

from jaxthread.errors import InputError
from jaxthread.io.text import write_text


def check_model_path(path: Path) -> None:
    if path.suffix.lower() not in (".pdb", ".cif"):
        raise InputError(f"{path}: a model's name must end in .pdb or .cif")


def write_trace(
    path: Path,
    sequence: str,
    trace: Float[np.ndarray, "residue 3"],
    b_factors: Float[np.ndarray, " residue"],
) -> None:
    """Chain A, numbered from 1."""
    check_model_path(path)
    chain = gemmi.Chain("A")
    for index, letter in enumerate(sequence):
        atom = gemmi.Atom()
        atom.name, atom.element, atom.occ = "CA", gemmi.Element("C"), 1.0
        atom.pos, atom.b_iso = gemmi.Position(*trace[index]), b_factors[index]
        residue = gemmi.Residue()
        residue.name = gemmi.expand_one_letter(letter, gemmi.ResidueKind.AA) or "UNK"
        residue.seqid, residue.label_seq = gemmi.SeqId(index + 1, " "), index + 1
        residue.het_flag, residue.entity_type = "A", gemmi.EntityType.Polymer
        residue.add_atom(atom)
        chain.add_residue(residue)
    model, structure = gemmi.Model(1), gemmi.Structure()
    model.add_chain(chain)
    structure.name = "model"
    structure.add_model(model)
    structure.setup_entities()
    structure.entities[0].full_sequence = [residue.name for residue in chain]
    is_pdb = path.suffix.lower() == ".pdb"
    write_text(
        path, structure.make_pdb_string() if is_pdb else structure.make_mmcif_document().as_string()
    )
