"""The formats in which alignments can be written, by name."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

from jaxthread.io.alignments import as_a3m, as_fasta, as_json, as_residues, as_text
from jaxthread.io.alphafold import as_job
from jaxthread.io.modeller import as_pir, pir_files
from jaxthread.io.text import write_text
from jaxthread.values.alignment import Alignment
from jaxthread.values.errors import InputError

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
    ".a3m": "a3m",
    ".json": "json",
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


def write_alignments(path: Path, alignments: Sequence[Alignment], style: str | None = None) -> None:
    """With no `style`, by the name's ending. PIR brings its coordinate files with it."""
    style = style or SUFFIXES.get(path.suffix.lower(), path.suffix)
    files = pir_files(path, alignments) if style == "pir" else {path: formatted(alignments, style)}
    for name, text in files.items():
        write_text(name, text)
