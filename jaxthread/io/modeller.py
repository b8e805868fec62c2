"""MODELLER's PIR alignment, and coordinate files that hold exactly its rows' residues."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from jaxthread.io.alignments import stacked_rows
from jaxthread.io.coordinates import as_pdb, pdb_labels
from jaxthread.io.names import folder_names
from jaxthread.values.alignment import Alignment
from jaxthread.values.proteins import Template

LINE = 75
PLAIN = str.maketrans("UOBZJX", "CKDELA")
"""Rare and unknown residues, as the nearest of the twenty that MODELLER can build."""


def plain(template: Template) -> Template:
    """Numbered as its author did, and with only the residues that have coordinates."""
    return replace(template, sequence=template.sequence.translate(PLAIN), deposited=None)


def entry(code: str, fields: Sequence[str], row: str) -> str:
    text = row.translate(PLAIN) + "*"
    lines = [text[start : start + LINE] for start in range(0, len(text), LINE)]
    return "\n".join([f">P1;{code}", ":".join([*fields, "", "", "", ""]), *lines, ""])


def codes(alignments: Sequence[Alignment]) -> list[str]:
    return folder_names([alignments[0].query.name, *(a.template.name for a in alignments)])


def as_pir(alignments: Sequence[Alignment], prefix: str = "") -> str:
    """One query and its templates. A template's coordinate file is `prefix` and its code."""
    (query, *names), (query_row, *rows), entries = codes(alignments), stacked_rows(alignments), []
    for code, row, alignment in zip(names, rows, alignments, strict=True):
        chain, numbers = pdb_labels(alignment.template)
        entries.append(
            entry(code, ["structureX", prefix + code, numbers[0], chain, numbers[-1], chain], row)
        )
    return "\n".join([*entries, entry(query, ["sequence", query, "", "", "", ""], query_row)])


def pir_files(path: Path, alignments: Sequence[Alignment]) -> dict[Path, str]:
    prefix = f"{folder_names([path.stem])[0]}.template."
    named = zip(codes(alignments)[1:], alignments, strict=True)
    files = {
        path.with_name(f"{prefix}{code}.pdb"): as_pdb(plain(a.template), as_author=True)
        for code, a in named
    }
    return files | {path: as_pir(alignments, prefix)}
