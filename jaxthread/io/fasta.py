"""Sequences, from FASTA or as people paste them."""

import re
from collections.abc import Callable

from jaxthread.values.errors import InputError
from jaxthread.values.proteins import Protein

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


def fasta_records(text: str, default_name: str) -> list[tuple[str, str]]:
    """Each is named by its header's first word. Text with no header is one record."""
    lines = [line for line in map(str.strip, text.splitlines()) if not line.startswith((";", "#"))]
    before, *records = "\n".join(["", *lines]).split("\n>")
    if not records:
        records = [before]
    elif before.strip():
        raise InputError(f"{before.strip()[:30]!r} comes before the first '>' line")
    named = []
    for number, record in enumerate(records, 1):
        header, _, body = record.partition("\n")
        unnamed = default_name if len(records) == 1 else f"{default_name}_{number}"
        named.append((next(iter(header.split()), unnamed), body))
    return named


def parse_fasta(text: str, default_name: str, on_error: OnError = refuse) -> list[Protein]:
    """The usable records. `on_error` hears of each of the others."""
    proteins: dict[str, Protein] = {}
    for name, body in fasta_records(text, default_name):
        try:
            if name in proteins:
                raise InputError(f"two records are named {name}; give each its own id")
            proteins[name] = to_protein(name, body)
        except InputError as error:
            on_error(error)
    return list(proteins.values())
