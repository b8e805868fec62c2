"""An mmCIF file's first model.

gemmi parses the file. The atoms are taken from its table here, since gemmi's structures need
columns that many writers leave out, and join residues that share a number.
"""

import re
from collections.abc import Iterator
from itertools import compress, groupby, islice

import gemmi
from gemmi import cif

from jaxthread.io.plddt import is_measured, is_prediction
from jaxthread.io.residues import WATERS, Entry, Row, Site, atom_name
from jaxthread.values.errors import InputError

NULLS = {".", "?"}
NUMBER = re.compile(r"-?\d+[A-Z]?", re.ASCII)
CELL = ("length_a", "length_b", "length_c", "angle_alpha", "angle_beta", "angle_gamma")


def strings(block: cif.Block, tag: str) -> list[str]:
    return [cif.as_string(value) for value in block.find_values(tag)]


class AtomTable:
    """The rows of `_atom_site` that belong to the first model."""

    def __init__(self, block: cif.Block) -> None:
        self.block = block
        models = list(block.find_values("_atom_site.pdbx_PDB_model_num"))
        self.is_first = [model == models[0] for model in models] or [True] * len(
            block.find_mmcif_category("_atom_site.")
        )
        del self.is_first[len(self.is_first) - self.is_first[::-1].index(True) :]

    def raw(self, name: str) -> list[str]:
        return list(compress(self.block.find_values(f"_atom_site.{name}"), self.is_first))

    def column(self, *names: str, needed: bool = False) -> list[str]:
        """The first of these that has any value, with "" for a null."""
        for values in map(self.raw, names):
            if (kinds := set(values)) - NULLS:
                return list(
                    map({value: cif.as_string(value) for value in kinds}.__getitem__, values)
                )
        if needed:
            raise InputError(f"it has no _atom_site.{names[-1]}")
        return [""] * sum(self.is_first)

    def numbers(self, name: str, needed: bool = False) -> list[str]:
        """As `column`, but quicker where there are no quotes to take off."""
        values = self.raw(name)
        return values if values and values[0][0] not in "'\"" else self.column(name, needed=needed)


def atom_rows(table: AtomTable) -> tuple[list[tuple[Site, list[Row]]], dict[str, str]]:
    """Also each chain's entity."""
    places = table.column("label_seq_id")
    rows = zip(
        map(atom_name, table.column("auth_atom_id", "label_atom_id", needed=True)),
        table.column("label_alt_id"),
        *(table.numbers(f"Cartn_{axis}", needed=True) for axis in "xyz"),
        table.numbers("B_iso_or_equiv"),
        strict=True,
    )
    sites = zip(
        table.column("auth_asym_id", "label_asym_id"),
        table.column("auth_seq_id", "label_seq_id", needed=True),
        table.column("pdbx_PDB_ins_code"),
        table.column("auth_comp_id", "label_comp_id", needed=True),
        table.column("group_PDB"),
        table.column("label_asym_id"),
        table.column("label_entity_id"),
        places,
        strict=True,
    )
    runs: list[tuple[Site, list[Row]]] = []
    entities: dict[str, str] = {}
    placed = any(places)
    for (chain, digits, code, name, group, part, entity, place), run in groupby(sites):
        atoms: list[Row] = list(islice(rows, len(list(run))))
        if name in WATERS:
            continue
        # Only a polymer's residues have a place in a sequence.
        hetero = group.upper() == "HETATM" if group else placed and not place
        if not NUMBER.fullmatch(number := ((digits or place) + code).upper()):
            if hetero:
                continue
            raise InputError(f"a residue {name} has {number!r} where its number should be")
        runs.append((Site(chain, number, name.upper(), hetero, "", part), atoms))
        if place or not hetero:
            entities.setdefault(chain, entity or part)
    return runs, entities


def entity_sequences(block: cif.Block) -> dict[str, list[str]]:
    """By the entity's id, and by its `label_asym_id`s. Of two residues in one place, the first."""
    places: dict[str, dict[str, str]] = {}
    for row in block.find("_entity_poly_seq.", ["entity_id", "num", "mon_id"]):
        places.setdefault(row.str(0), {}).setdefault(row.str(1), row.str(2).upper())
    sequences = {entity: list(names.values()) for entity, names in places.items()}
    parts = block.find("_struct_asym.", ["id", "entity_id"])
    return {row.str(0): sequences.get(row.str(1), []) for row in parts} | sequences


def parents(block: cif.Block) -> Iterator[tuple[str, str]]:
    for category, columns in (
        ("_chem_comp.", ["id", "mon_nstd_parent_comp_id"]),
        ("_pdbx_struct_mod_residue.", ["label_comp_id", "parent_comp_id"]),
        ("_pdbx_struct_mod_residue.", ["auth_comp_id", "parent_comp_id"]),
    ):
        yield from ((row.str(0), row.str(1)) for row in block.find(category, columns) if row.str(1))


def read_mmcif(text: str) -> Entry:
    """From the first block that has atoms."""
    blocks = (b for b in cif.read_string(text) if len(b.find_mmcif_category("_atom_site.")))
    if (block := next(blocks, None)) is None:
        return Entry(())
    (runs, entities), sequences = atom_rows(AtomTable(block)), entity_sequences(block)
    sides = [cif.as_number(block.find_value(f"_cell.{name}") or "?", 0) for name in CELL]
    cell = gemmi.UnitCell(*sides) if all(sides) else gemmi.UnitCell()
    metrics = " ".join(strings(block, "_ma_qa_metric.type") + strings(block, "_ma_qa_metric.name"))
    return Entry(
        runs,
        {chain: sequences.get(entity, []) for chain, entity in entities.items()},
        dict(parents(block)),
        is_measured(cell, " ".join(strings(block, "_exptl.method"))),
        "plddt" in metrics.lower() or is_prediction(strings(block, "_struct.title")),
    )
