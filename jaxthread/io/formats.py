"""The formats in which alignments and models can be written, by name or by a file's ending."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

from jaxthread.io.alignments import as_a3m, as_fasta, as_json, as_residues, as_text
from jaxthread.io.alphafold import as_job
from jaxthread.io.companions import COMPANIONS, Companion, as_pae, companion_text
from jaxthread.io.coordinates import as_pdb, is_mmcif
from jaxthread.io.modelcif import as_modelcif
from jaxthread.io.modeller import as_pir, pir_files
from jaxthread.io.overwriting import (
    Inputs,
    check_not_input,
    remove_structure,
    signed,
    write_structures,
)
from jaxthread.io.text import check_writable, is_stream, without_gz, write_text
from jaxthread.values.alignment import Alignment
from jaxthread.values.errors import InputError
from jaxthread.values.model import Model

Format = Literal["text", "fasta", "a3m", "json", "residues", "pir", "af3"]

FORMATS: dict[str, Callable[[Sequence[Alignment]], str]] = {
    "text": as_text,
    "fasta": as_fasta,
    "a3m": as_a3m,
    "json": as_json,
    "residues": as_residues,
    "pir": as_pir,
    "af3": as_job,
}
ONE_QUERY = ("a3m", "pir", "af3")
SUFFIXES = {
    ".txt": "text",
    ".fasta": "fasta",
    ".fa": "fasta",
    ".afa": "fasta",
    ".faa": "fasta",
    ".fas": "fasta",
    ".a3m": "a3m",
    ".json": "json",
    ".jsonl": "json",
    ".tsv": "residues",
    ".pir": "pir",
    ".ali": "pir",
}


def check_format(style: str, queries: int = 1) -> None:
    if style not in FORMATS:
        raise InputError(f"no format {style!r}: choose from {', '.join(FORMATS)}")
    if style in ONE_QUERY and queries > 1:
        raise InputError(f"a file of the format {style} holds one query, and there are {queries}")


def formatted(alignments: Sequence[Alignment], style: str) -> str:
    check_format(style)
    return FORMATS[style](alignments)


def style_of(path: Path) -> str | None:
    return SUFFIXES.get(without_gz(path).suffix.lower())


def write_alignments(
    path: Path, alignments: Sequence[Alignment], style: str | None = None, inputs: Inputs = ()
) -> None:
    """With no `style`, by the name's ending. A PIR file brings its coordinate files with it."""
    style = style or style_of(path) or ("text" if is_stream(path) else without_gz(path).suffix)
    check_writable(path)
    check_not_input(path, inputs)
    if style == "pir" and not is_stream(path):
        beside = pir_files(without_gz(path), alignments)
        text = beside.pop(without_gz(path))
        write_structures(beside, inputs)
    else:
        text = formatted(alignments, style)
    write_text(path, text)


def write_model(
    path: Path, model: Model, inputs: Inputs = (), companion: Companion | None = None
) -> None:
    check_not_input(path, inputs)
    if companion is None:
        text = as_modelcif(model) if is_mmcif(path) else as_pdb(model.as_template())
    elif not (text := companion_text(model, companion, is_mmcif(path)) or ""):
        raise InputError(f"{path}: not written, as {COMPANIONS[companion][1]}")
    write_text(path, signed(text))


def write_beside(path: Path, model: Model, inputs: Inputs) -> list[Path]:
    """X.ligands.pdb and X.assembly.pdb for X.pdb, if the model has them. Those of an earlier
    model of that name go."""
    stem = without_gz(path).stem
    texts = {
        path.with_name(f"{stem}.{name}{path.name[len(stem) :]}"): text
        for name in ("ligands", "assembly")
        for text in [companion_text(model, name, is_mmcif(path))]
    }
    write_structures(files := {file: text for file, text in texts.items() if text}, inputs)
    for stale in texts.keys() - files.keys():
        remove_structure(stale, inputs)
    return list(files)


def write_pae(path: Path, model: Model, inputs: Inputs = ()) -> None:
    check_not_input(path, inputs)
    write_text(path, as_pae(model))
