"""The files that go beside a model: with ligands, as an assembly, for molecular replacement."""

import json
import string
from collections.abc import Callable, Sequence
from typing import Literal

import gemmi
import numpy as np

from jaxthread.io.alignments import one_word
from jaxthread.io.coordinates import pdb_text, to_atom, to_structure
from jaxthread.io.residues import one_line
from jaxthread.io.tsv import format_tsv
from jaxthread.values.carried import ASSEMBLY, Bound
from jaxthread.values.errors import InputError
from jaxthread.values.model import Model
from jaxthread.values.numbering import runs_of
from jaxthread.values.surroundings import Motion

Companion = Literal["ligands", "assembly", "replacement"]

CHAIN_IDS = string.ascii_uppercase + string.ascii_lowercase + string.digits
LEAST_LDDT, SHORTEST_PIECE = 0.7, 5
"""Of what a copy for molecular replacement keeps, as in Phenix's `process_predicted_model`."""
LEAST_PAE, MOST_PAE = 0.2, 31.75
"""Programs that find domains divide by the PAE, and scale their plots to AlphaFold's largest."""
COLUMNS = ("template", "what", "description", "carried", "note")


def to_residue(ligand: Bound, number: int, b_factor: float) -> gemmi.Residue:
    residue = gemmi.Residue()
    residue.name, residue.seqid = ligand.code, gemmi.SeqId(number, " ")
    residue.het_flag, residue.entity_type = "H", gemmi.EntityType.NonPolymer
    for atom in zip(ligand.names, ligand.elements, ligand.positions, strict=True):
        residue.add_atom(to_atom(*atom, b_factor))
    return residue


def complex_of(
    model: Model, motions: Sequence[Motion], ligands: Sequence[Sequence[Bound]]
) -> gemmi.Structure:
    """A chain for each motion. Its ligands are numbered on from its last residue."""
    structure = to_structure(model.as_template())
    single, whole = structure[0][0], gemmi.Model(1)
    for name, motion, own in zip(CHAIN_IDS, motions, ligands, strict=False):
        chain = single.clone()
        turn, shift = gemmi.Mat33(motion[:3, :3].tolist()), gemmi.Vec3(*motion[:3, 3])
        transform, chain.name = gemmi.Transform(turn, shift), name
        for residue in chain:
            residue.subchain = name
            for atom in residue:
                atom.pos = gemmi.Position(*np.round(transform.apply(atom.pos).tolist(), 3))
        for number, ligand in enumerate(own, len(model.sequence) + 1):
            residue = to_residue(ligand, number, 100 * model.confidence[[*ligand.site]].mean())
            residue.subchain = f"{name}{number}"
            chain.add_residue(residue)
        whole.add_chain(chain)
    structure[0] = whole
    structure.entities[0].subchains = [*CHAIN_IDS[: len(motions)]]
    structure.setup_entities()
    for number, entity in enumerate(structure.entities, 1):
        entity.name = str(number)
    return structure


def with_ligands(model: Model) -> gemmi.Structure | None:
    return complex_of(model, [np.eye(4)], [model.ligands]) if model.ligands else None


def as_assembly(model: Model) -> gemmi.Structure | None:
    found = model.assembly
    return None if found is None else complex_of(model, found.motions, found.ligands)


def for_replacement(model: Model) -> gemmi.Structure | None:
    """B is 8 pi^2 / 3 times the square of the error, which is 1.5 exp(4 (0.7 - lDDT)) angstroms."""
    pieces = runs_of(model.confidence >= LEAST_LDDT)
    if not (kept := {i for piece in pieces if len(piece) >= SHORTEST_PIECE for i in piece}):
        return None
    b_factors = 8 * np.pi**2 / 3 * (1.5 * np.exp(4 * (0.7 - model.confidence))) ** 2
    structure = to_structure(model.as_template())
    structure.info["_struct.title"] = "JAXTHREAD: THE B-FACTORS ARE ESTIMATED ERRORS"
    chain = structure[0][0]
    for index in reversed(range(len(chain))):
        for atom in chain[index]:
            atom.b_iso = round(float(b_factors[index]), 2)
        if index not in kept:
            del chain[index]
    return structure


COMPANIONS: dict[str, tuple[Callable[[Model], gemmi.Structure | None], str]] = {
    "ligands": (with_ligands, "the model has no ligands; `left_out` says why"),
    "assembly": (as_assembly, "the model has no assembly; `left_out` says why"),
    "replacement": (
        for_replacement,
        f"no {SHORTEST_PIECE} residues in a row have a predicted lDDT of {LEAST_LDDT}",
    ),
}
"""How each is made, and why a model may lack it."""


def companion_text(model: Model, name: str, is_mmcif: bool = False) -> str | None:
    if name not in COMPANIONS:
        raise InputError(f"a model has no {name!r}: choose from {', '.join(COMPANIONS)}")
    if (structure := COMPANIONS[name][0](model)) is None:
        return None
    if is_mmcif:
        return structure.make_mmcif_document(
            gemmi.MmcifOutputGroups(True, auth_all=True)
        ).as_string()
    structure.shorten_ccd_codes()
    return pdb_text(structure)


def as_pae(model: Model) -> str:
    """In the AlphaFold database's layout, which ChimeraX and Phenix read."""
    if model.pae is None:
        raise InputError("this model has no PAE")
    errors = model.pae.astype(float).round(1).clip(LEAST_PAE)
    rows = ",".join(json.dumps(row.tolist(), separators=(",", ":")) for row in errors)
    most = max(MOST_PAE, errors.max())
    return f'[{{"predicted_aligned_error":[{rows}],"max_predicted_aligned_error":{most}}}]\n'


def carried_rows(model: Model) -> list[tuple[str, str, str, bool, str]]:
    """`COLUMNS`, for all that the templates offered. The note gives the evidence or the reason."""
    rows = []
    for number, one in enumerate(model.ligands, len(model.sequence) + 1):
        site = " ".join(f"{model.sequence[i]}{i + 1}" for i in one.site)
        note = f"residue {number}; site {one.identity:.0%} identical, RMSD {one.rmsd:.1f} A: {site}"
        rows.append((one.template, one.label, one.description, True, note))
    if (whole := model.assembly) is not None:
        note = (
            f"interface of {len(whole.interface)} residues, {whole.identity:.0%} identical; "
            f"{whole.clashes} residues overlap another copy"
        )
        rows.append((whole.template, ASSEMBLY, f"{len(whole.motions)} copies", True, note))
    rows += [(o.template, o.label, o.description, False, o.reason) for o in model.left_out]
    return [(one_word(row[0]), one_line(row[1]), *row[2:]) for row in rows]


def carried_summary(model: Model) -> str:
    """Such as ", with NAD, ZN, as 4 copies", to end a message."""
    codes = ", ".join(dict.fromkeys(one_word(one.code) for one in model.ligands))
    copies = f", as {len(model.assembly.motions)} copies" if model.assembly else ""
    return (f", with {codes}" if codes else "") + copies


def companion_files(model: Model) -> dict[str, str]:
    """For a folder of results: those that this model has."""
    rows = [(*row[:3], "yes" if row[3] else "no", row[4]) for row in carried_rows(model)]
    files = {f"{name}.pdb": companion_text(model, name) for name in COMPANIONS}
    files["pae.json"] = None if model.pae is None else as_pae(model)
    files["carried.tsv"] = format_tsv(COLUMNS, rows)
    return {name: text for name, text in files.items() if text}
