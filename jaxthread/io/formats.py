"""The formats in which alignments and models can be written, by name or by a file's ending."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

from jaxthread.io.alignments import as_a3m, as_fasta, as_json, as_residues, as_text
from jaxthread.io.alphafold import as_job
from jaxthread.io.coordinates import text_for
from jaxthread.io.modeller import as_pir, pir_files
from jaxthread.io.overwriting import Inputs, check_not_input, signed, write_structures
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


def write_model(path: Path, model: Model, inputs: Inputs = ()) -> None:
    check_not_input(path, inputs)
    write_text(path, signed(text_for(path, model.as_template())))
