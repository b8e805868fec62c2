"""Multiple alignments: a3m, a2m, aligned FASTA and Stockholm. The first sequence is the query."""

import io
import re
import string
from dataclasses import replace

import numpy as np

from jaxthread.features.profile import profile_of, weighted_frequencies
from jaxthread.io.fasta import fasta_records, to_protein
from jaxthread.values.errors import InputError
from jaxthread.values.proteins import Protein, residue_indices

Records = list[tuple[str, str]]

ANNOTATIONS = re.compile(r"(ss|sa|aa)_(pred|conf|dssp)$")
"""HH-suite's rows of secondary structure and the like."""
COMPLEX = re.compile(r"\s*#\d+,\d+")
"""ColabFold's first line lists each chain's length."""
NO_INSERTIONS = str.maketrans("", "", string.ascii_lowercase + ".")
NO_LAYOUT = str.maketrans("", "", string.whitespace + string.digits + "*")


def fasta_rows(text: str, default_name: str) -> Records:
    records = fasta_records(text, default_name)
    return [
        (name, body.translate(NO_LAYOUT)) for name, body in records if not ANNOTATIONS.match(name)
    ]


def looks_aligned(text: str) -> bool:
    """Whether a FASTA file is one alignment: several rows of one length, with gaps."""
    rows = [row for _, row in fasta_rows(text, "")]
    return (
        len(rows) > 1
        and len({*map(len, rows)}) == 1
        and any("-" in row or "." in row for row in rows)
    )


def stockholm_rows(text: str) -> Records:
    from Bio import AlignIO

    # Annotations are not needed, and take most of the time.
    rows = re.sub(r"^#=.*\n", "", text.lstrip(), flags=re.MULTILINE)
    try:
        (alignment,) = AlignIO.parse(io.StringIO(rows), "stockholm")
    except ValueError as error:
        raise InputError(
            f"not one Stockholm alignment ({' '.join(str(error).split())[:80]})"
        ) from error
    return [(record.id, str(record.seq)) for record in alignment]


def as_a3m_row(row: str, inserted: np.ndarray) -> str:
    letters = np.frombuffer(row.upper().replace(".", "-").encode(), np.uint8)
    cased: np.ndarray = np.where(inserted, letters | 32, letters)[~inserted | (letters != ord("-"))]
    return cased.tobytes().decode()


def from_rows(records: Records) -> Protein:
    if not records:
        raise InputError("holds no sequence")
    for name, row in records:
        if stray := re.search(r"[^A-Za-z.-]", row):
            raise InputError(f"{name} has {stray[0]!r}: not an amino acid or a gap")
    query = to_protein(records[0][0], records[0][1].replace(".", ""))
    names, rows = zip(*records, strict=True)
    if len({*map(len, rows)}) == 1:
        inserted = np.isin(list(rows[0]), ["-", "."])
        rows = tuple(as_a3m_row(row, inserted) for row in rows)
    matched = [row.translate(NO_INSERTIONS) for row in rows]
    for name, row in zip(names, matched, strict=True):
        if len(row) != len(matched[0]):
            raise InputError(
                f"{name} has {len(row)} columns and {query.name} has {len(matched[0])}; "
                "in a3m, only insertions are in lower case"
            )
    # In an a3m the query's own row may have gaps, and insertions, for which there is no column.
    columns = residue_indices("".join(matched)).reshape(len(rows), -1)[
        :, np.array(list(matched[0])) != "-"
    ]
    frequencies = np.zeros((len(query), 20))
    frequencies[[letter.isupper() for letter in rows[0] if letter.isalpha()]] = (
        weighted_frequencies(columns)
    )
    a3m = "".join(f">{name}\n{row}\n" for name, row in zip(names, rows, strict=True))
    return replace(
        query, profile=profile_of(frequencies), a3m=a3m if rows[0] == query.sequence else None
    )


def parse_a3m(text: str, default_name: str) -> Protein:
    """Aligned FASTA and a2m too."""
    if COMPLEX.match(text):
        raise InputError("is ColabFold's alignment of a complex; give one chain's")
    return from_rows(fasta_rows(text, default_name))


def parse_stockholm(text: str, default_name: str) -> Protein:
    return from_rows(stockholm_rows(text))
