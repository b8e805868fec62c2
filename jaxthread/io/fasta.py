"""Sequences, from FASTA or as people paste them."""

import re
from collections.abc import Callable
from pathlib import Path

from jaxthread.errors import InputError
from jaxthread.io.structure import STRUCTURE_SUFFIX
from jaxthread.io.text import read_text, without_gz
from jaxthread.proteins import Protein

PROFILE_SUFFIXES = (".a3m", ".a2m", ".sto", ".sth", ".stockholm", ".hhm", ".pssm", ".mtx")
NUCLEOTIDES = re.compile("[ACGTUN]{20,}")

OnError = Callable[[InputError], None]


def refuse(error: InputError) -> None:
    raise error


def to_protein(name: str, text: str) -> Protein:
    """Letter case, spaces, position numbers, gap dashes and a final `*` make no difference."""
    sequence = re.sub(r"[\s\d-]", "", text).removesuffix("*")
    if stray := re.search("[^A-Za-z]", sequence):
        raise InputError(
            f"{name} has {stray[0]!r} after residue {stray.start()}: not an amino acid"
        )
    sequence = sequence.upper()
    if NUCLEOTIDES.fullmatch(sequence):
        raise InputError(f"{name} looks like DNA or RNA; translate it to protein first")
    return Protein(name=name, sequence=sequence)


def parse_fasta(text: str, default_name: str, on_error: OnError = refuse) -> list[Protein]:
    """Each record is named by its header's first word. Text with no header is one sequence."""
    lines = [line for line in map(str.strip, text.splitlines()) if not line.startswith((";", "#"))]
    before, *records = "\n".join(["", *lines]).split("\n>")
    if not records:
        records = [before]
    elif before.strip():
        raise InputError(f"{before.strip()[:30]!r} comes before the first '>' line")
    proteins: dict[str, Protein] = {}
    for number, record in enumerate(records, 1):
        header, _, body = record.partition("\n")
        unnamed = default_name if len(records) == 1 else f"{default_name}_{number}"
        name = next(iter(header.split()), unnamed)
        try:
            if name in proteins:
                raise InputError(f"two records are named {name}; give each its own id")
            proteins[name] = to_protein(name, body)
        except InputError as error:
            on_error(error)
    return list(proteins.values())


def read_fasta(path: Path, on_error: OnError = refuse) -> list[Protein]:
    """The file's usable records. `on_error` hears of each of the others."""
    text, suffix = read_text(path), without_gz(path).suffix
    if STRUCTURE_SUFFIX.fullmatch(suffix):
        raise InputError(f"{path}: is a structure; the query comes first, as a FASTA file")
    if suffix.lower() in PROFILE_SUFFIXES:
        raise InputError(
            f"{path}: this version reads no MSA or profile; give the sequence as FASTA"
        )
    errors: list[InputError] = []
    try:
        proteins = parse_fasta(text, without_gz(path).stem, errors.append)
    except InputError as error:
        proteins, errors = [], [error]
    for cause in errors:
        on_error(InputError(f"{path}: {cause}"))
    return proteins
