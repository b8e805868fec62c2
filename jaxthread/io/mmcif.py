"""An mmCIF file's first model.

gemmi parses the file. The atoms are taken from its table here, since gemmi's structures need
columns that many writers leave out, and join residues that share a number.
"""

import re
from collections.abc import Iterator, Mapping
from functools import reduce
from itertools import compress, groupby, islice, product

import gemmi
import numpy as np
from gemmi import cif

from jaxthread.io.plddt import is_measured, is_prediction
from jaxthread.io.residues import (
    WATERS,
    Assembly,
    Entry,
    Header,
    HeteroRow,
    Row,
    Site,
    atom_name,
    may_be_ligand,
    one_line,
)
from jaxthread.values.errors import InputError

NULLS = {".", "?"}
NUMBER = re.compile(r"-?\d+[A-Z]?", re.ASCII)
CELL = ("length_a", "length_b", "length_c", "angle_alpha", "angle_beta", "angle_gamma")
MOTION = [tag for i in "123" for tag in (*(f"matrix[{i}][{j}]" for j in "123"), f"vector[{i}]")]
MOST_OPERATIONS = 1000
"""Enough to tell that an assembly is too large to build."""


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


def atom_rows(
    table: AtomTable,
) -> tuple[list[tuple[Site, list[Row]]], list[tuple[Site, list[HeteroRow]]], dict[str, str]]:
    """Also those of what may be ligands, and each chain's entity."""
    places, elements = table.column("label_seq_id"), table.column("type_symbol")
    names = table.column("auth_atom_id", "label_atom_id", needed=True)
    locations = table.column("label_alt_id")
    x, y, z = (table.numbers(f"Cartn_{axis}", needed=True) for axis in "xyz")
    b_factors = table.numbers("B_iso_or_equiv")
    rows = zip(map(atom_name, names), locations, x, y, z, b_factors, strict=True)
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
    heterogens: list[tuple[Site, list[HeteroRow]]] = []
    placed, stop = any(places), 0
    for (chain, digits, code, name, group, part, entity, place), run in groupby(sites):
        atoms: list[Row] = list(islice(rows, len(list(run))))
        start, stop = stop, stop + len(atoms)
        if name in WATERS:
            continue
        # Only a polymer's residues have a place in a sequence.
        hetero = group.upper() == "HETATM" if group else placed and not place
        if not NUMBER.fullmatch(number := ((digits or place) + code).upper()):
            if hetero:
                continue
            raise InputError(f"a residue {name} has {number!r} where its number should be")
        runs.append((site := Site(chain, number, name.upper(), hetero, "", part), atoms))
        if may_be_ligand(site):
            own: list[HeteroRow] = [
                (names[i], locations[i], elements[i], x[i], y[i], z[i]) for i in range(start, stop)
            ]
            heterogens.append((site, own))
        if place or not hetero:
            entities.setdefault(chain, entity or part)
    return runs, heterogens, entities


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


def operation_ids(written: str) -> Iterator[str]:
    """From a list such as "1,2,5-8"."""
    for item in written.replace(" ", "").split(","):
        span = re.fullmatch(r"(\d{1,3})-(\d{1,4})", item)
        yield from map(str, range(int(span[1]), int(span[2]) + 1)) if span else [item]


def assemblies(block: cif.Block, authors: Mapping[str, str]) -> list[Assembly]:
    """`authors` has the chain of each `label_asym_id`. gemmi's own reader skips the second
    factor of a product such as "(X0)(1-60)". An operation that is not listed comes out as NaN."""
    motions = {
        row.str(0): np.array([*map(cif.as_number, list(row)[1:]), 0, 0, 0, 1]).reshape(4, 4)
        for row in block.find("_pdbx_struct_oper_list.", ["id", *MOTION])
    }
    found: dict[str, list] = {}
    columns = ["assembly_id", "oper_expression", "asym_id_list"]
    for row in block.find("_pdbx_struct_assembly_gen.", columns):
        chains = {authors[part] for part in re.split(r"[,\s]+", row.str(2)) if part in authors}
        factors = map(operation_ids, re.findall(r"[^()]+", one_line(row.str(1))))
        for ids in islice(product(*factors), MOST_OPERATIONS):
            steps = (motions.get(name, np.full((4, 4), np.nan)) for name in ids)
            found.setdefault(row.str(0), []).append((chains, reduce(np.matmul, steps, np.eye(4))))
    return list(found.values())


def names_in(block: cif.Block, category: str, column: str) -> dict[str, str]:
    return {row.str(0): one_line(row.str(1)) for row in block.find(category, ["id", column])}


def read_mmcif(text: str) -> Entry:
    """From the first block that has atoms."""
    blocks = (b for b in cif.read_string(text) if len(b.find_mmcif_category("_atom_site.")))
    if (block := next(blocks, None)) is None:
        return Entry(())
    (runs, heterogens, entities), sequences = atom_rows(AtomTable(block)), entity_sequences(block)
    molecules = names_in(block, "_entity.", "pdbx_description")
    authors = {str(site.part): site.chain for site, _ in runs if not site.hetero}
    sides = [cif.as_number(block.find_value(f"_cell.{name}") or "?", 0) for name in CELL]
    cell = gemmi.UnitCell(*sides) if all(sides) else gemmi.UnitCell()
    metrics = " ".join(strings(block, "_ma_qa_metric.type") + strings(block, "_ma_qa_metric.name"))
    return Entry(
        runs,
        {chain: sequences.get(entity, []) for chain, entity in entities.items()},
        dict(parents(block)),
        is_measured(cell, " ".join(strings(block, "_exptl.method"))),
        "plddt" in metrics.lower() or is_prediction(strings(block, "_struct.title")),
        heterogens,
        Header(
            one_line(" ".join(strings(block, "_struct.title"))),
            {chain: molecules.get(entity, "") for chain, entity in entities.items()},
            names_in(block, "_chem_comp.", "name"),
            assemblies(block, authors),
        ),
    )
