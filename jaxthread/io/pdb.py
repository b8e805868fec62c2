"""The PDB format's first model.

gemmi reads the header. The atoms are taken from their columns here, since gemmi joins residues that
share a number, and takes the last letter of a name such as HISE for a part of the chain's.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter

import gemmi

from jaxthread.io.plddt import is_measured, is_prediction
from jaxthread.io.residues import (
    WATERS,
    Entry,
    Header,
    Site,
    atom_name,
    may_be_ligand,
    one_line,
    to_motion,
)
from jaxthread.values.errors import InputError

HEADER_RECORDS = ("SEQRES", "MODRES", "CRYST1", "EXPDTA", "TITLE", "PARENT", "COMPND", "HETNAM")
LINE_NUMBER = re.compile(r"(?<=^.{72})\d\w{3} *\d+[A-Z]?\s*$")
"""Old entries use columns 73-80 for their id and a line number."""
NEVER_RENAMED = {"ALA", "GLY", "ILE", "LEU", "MET", "PHE", "PRO", "SER", "THR", "TRP", "VAL"}
"""No force field gives these a fourth letter, so one that follows them belongs to the chain."""
NUMBER = re.compile(r"(-?\d+) *([A-Z]?)", re.ASCII)
HYBRID_36 = re.compile(r"[A-Z][A-Z0-9]{3}")
DAMAGED = re.compile(r"[^\sA-Za-z#!]\S*?(ATOM|HETATM) *\d")
COORDINATES_END = 54


def first_model(text: str) -> tuple[list[str], list[list[str]]]:
    """The header's lines, and the atoms' lines from one TER to the next."""
    header: list[str] = []
    parts: list[list[str]] = [[]]
    for number, line in enumerate(map(str.lstrip, text.split("\n")), 1):
        if line.startswith("ATOM") or (record := line[:6].upper()).startswith(("ATOM", "HETATM")):
            if len(line) < COORDINATES_END:
                raise InputError(f"line {number} ends before its coordinates do, in column 54")
            parts[-1].append(line)
        elif record in ("REMARK", "ANISOU"):
            if line.startswith("REMARK 350"):
                header.append(line)
        elif record.startswith(HEADER_RECORDS):
            header.append(line)
        elif record.startswith("TER"):
            parts.append([])
        elif record.strip() in ("END", "ENDMDL", "MODEL") and any(parts):
            break
        elif DAMAGED.match(line):
            raise InputError(f"line {number} has {line[:6]!r} where its record's name should be")
    return header, parts


def residue_number(field: str, previous: str) -> str:
    """Past 9999, writers take a fifth column, count in hybrid-36, or give up and print stars."""
    if field.strip().isdecimal():
        return str(int(field))
    if plain := NUMBER.fullmatch(field.strip().upper()):
        return f"{int(plain[1])}{plain[2]}"
    if HYBRID_36.match(field):
        return f"{int(field[:4], 36) - int('A000', 36) + 10000}{field[4].strip().upper()}"
    return str(int(re.sub("[A-Z]", "", previous)) + 1)


def residue_lines(parts: Sequence[Sequence[str]]) -> Iterator[tuple[Site, list[str]]]:
    runs = [
        (part, list(run))
        for part, lines in enumerate(parts)
        for label, run in groupby(lines, itemgetter(slice(17, 27), slice(72, 76)))
        if not label[0].startswith(WATERS)
    ]
    chains = {run[0][20:22] for _, run in runs if run[0][17:20].upper() in NEVER_RENAMED}
    number = "0"
    for part, run in runs:
        first, number = run[0], residue_number(run[0][22:27], number)
        edge = 20 if first[20:22] in chains else 21
        name, hetero = first[17:edge].strip().upper(), first[0] in "Hh"
        # Some old files count their lines in the segment's columns.
        segment = "" if first[72:80].strip().isdigit() else first[72:76].strip()
        yield Site(first[edge:22].strip(), number, name, hetero, segment, part), run


def read_header(lines: Sequence[str], described: gemmi.Structure) -> Header:
    plain = [LINE_NUMBER.sub("", line).rstrip() for line in lines]

    def joined(pieces: Iterable[str]) -> str:
        """A line that ends in a hyphen goes on without a space."""
        return one_line(re.sub(r"-\n *", "-", "\n".join(pieces)))

    title, compound = (
        joined(line[10:] for line in plain if line.startswith(record))
        for record in ("TITLE", "COMPND")
    )
    molecules = {
        chain.strip(): name
        for name, chains in re.findall(r"MOLECULE: ?([^;]*); CHAIN: ?([^;]*)", compound)
        for chain in chains.split(",")
    }
    named = groupby(
        (line for line in plain if line.startswith("HETNAM")), itemgetter(slice(11, 14))
    )
    return Header(
        title or ("" if "MOL_ID" in compound else compound),
        molecules,
        {code.strip(): joined(line[15:] for line in run) for code, run in named},
        [
            [({*g.chains}, to_motion(o.transform)) for g in one.generators for o in g.operators]
            for one in described.assemblies
        ],
    )


def read_pdb(text: str) -> Entry:
    header, parts = first_model(text)
    described = gemmi.read_pdb_string("".join(f"{line[:72]:<80}\n" for line in header))
    residues = list(residue_lines(parts))
    return Entry(
        (
            (
                site,
                [
                    (atom_name(a[12:16]), a[16].strip(), a[30:38], a[38:46], a[46:54], a[60:66])
                    for a in run
                ],
            )
            for site, run in residues
        ),
        {entity.name: entity.full_sequence for entity in described.entities},
        {residue.res_id.name: residue.parent_comp_id for residue in described.mod_residues},
        is_measured(described.cell, dict(described.info.items()).get("_exptl.method", "")),
        # ESMFold and OpenFold begin with CASP's record of the templates used.
        any(line.upper().startswith("PARENT") for line in header)
        or is_prediction(line for line in header if line.upper().startswith("TITLE")),
        [
            (site, [(a[12:16], a[16].strip(), a[76:78], a[30:38], a[38:46], a[46:54]) for a in run])
            for site, run in residues
            if may_be_ligand(site)
        ],
        read_header(header, described),
    )
