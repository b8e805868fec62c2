"""A multiple alignment's rows, from any format, as the profile of the first one's protein."""

import logging
import re
import string
from dataclasses import replace

import numpy as np

from jaxthread.features.profile import profile_of, weighted_frequencies
from jaxthread.io.fasta import Records, fasta_records
from jaxthread.values.errors import InputError
from jaxthread.values.proteins import Protein, residue_indices

ANNOTATIONS = re.compile(r"(ss|sa|aa)_(pred|conf|dssp)$")
"""HH-suite's rows of secondary structure and the like."""
CONSENSUS = re.compile(r"consensus(/.*)?", re.IGNORECASE)
COMPLEX = re.compile(r"\s*#\d+,\d+")
"""ColabFold's first line lists each chain's length."""
NO_INSERTIONS = str.maketrans("", "", string.ascii_lowercase + ".")
NO_LAYOUT = str.maketrans("~_*", "---", string.whitespace + string.digits)
"""HMMER writes `~` for what a fragment lacks, and `*` for a stop."""
RELATED = 0.2
"""The share of identical residues that chance does not reach without gaps."""

log = logging.getLogger(__name__)


def sequence_rows(records: Records) -> Records:
    """Without layout, annotations, or a consensus that a program has made of the other rows."""
    names = {name for name, _ in records}
    kept = [
        (name, row)
        for name, row in records
        if not ANNOTATIONS.match(name)
        and not (CONSENSUS.fullmatch(name) and len(names) > 1)
        and not (name.endswith("_consensus") and name.removesuffix("_consensus") in names)
    ]
    rows = [(name, row.translate(NO_LAYOUT)) for name, row in kept]
    if len({len(row) for _, row in rows}) == 1:
        return rows
    return [(name, row.rstrip().removesuffix("*").translate(NO_LAYOUT)) for name, row in kept]


def looks_aligned(records: Records) -> bool:
    """Whether these are one alignment: rows of one length that have many gaps, or are related.

    One dash or dot at the end of a sequence may be a stop codon.
    """
    rows = [row for _, row in sequence_rows([(name, row.rstrip("*")) for name, row in records])]
    if len(rows) < 2 or not any(re.search("[-.].", row) for row in rows):
        return False
    if len({*map(len, rows)}) > 1:
        rows = [row.translate(NO_INSERTIONS) for row in rows]
        if len({*map(len, rows)}) > 1 or not rows[0]:
            return False
    sample = rows[:100]
    letters = residue_indices(re.sub("[^A-Za-z]", "-", "".join(sample)).upper())
    first, others = np.split(letters.reshape(len(sample), -1), [1])
    both = (others < 20) & (first < 20)
    gaps = sum(len(re.findall("[-.]+", row.strip("-."))) for row in sample)
    return gaps > max(2, len(others)) or (both & (others == first)).sum() > RELATED * both.sum()


def aligned_as_a3m(rows: list[str]) -> list[str]:
    """Of rows of one length. What lies opposite a gap in the first is an insertion."""
    inserted = np.isin(list(rows[0]), ["-", "."])

    def convert(row: str) -> str:
        letters = np.frombuffer(row.upper().replace(".", "-").encode(), np.uint8)
        cased = np.where(inserted, letters | 32, letters)[~inserted | (letters != ord("-"))]
        return str(cased.tobytes().decode())

    return [convert(row) for row in rows]


def anchored(rows: list[str]) -> list[str]:
    """Of an a3m whose first row has gaps or insertions: a column for each of its residues."""
    column = re.compile("[A-Z-]")
    first = rows[0].replace(".", "")
    inserts, letters = column.split(first), column.findall(first)

    def convert(row: str) -> str:
        between, own = column.split(row), column.findall(row)
        own = [o if q != "-" else o.lower().strip("-") for o, q in zip(own, letters, strict=True)]
        parts = zip(between, inserts, [*own, ""], strict=True)
        return "".join(before + "-" * len(insert) + letter for before, insert, letter in parts)

    return [first.upper().replace("-", ""), *(convert(row.replace(".", "")) for row in rows[1:])]


def from_rows(records: Records) -> Protein:
    """Of `sequence_rows`."""
    if not records:
        raise InputError("holds no sequence")
    for name, row in records:
        if stray := re.search(r"[^A-Za-z.-]", row):
            raise InputError(f"{name} has {stray[0]!r}: not an amino acid or a gap")
    names, rows = [name for name, _ in records], [row for _, row in records]
    query = Protein(name=names[0], sequence=re.sub("[.-]", "", rows[0]).upper())
    if query.name.endswith("_consensus"):
        log.warning("%s, the alignment's first row and so its protein, is a consensus", query.name)
    if len({*map(len, rows)}) == 1:
        rows = aligned_as_a3m(rows)
    widths = [len(row.translate(NO_INSERTIONS)) for row in rows]
    for name, width in zip(names, widths, strict=True):
        if width != widths[0]:
            raise InputError(
                f"{name} has {width} columns and {query.name} has {widths[0]}; "
                "in a3m, only insertions are in lower case"
            )
    if rows[0] != query.sequence:
        rows = anchored(rows)
    columns = residue_indices("".join(rows).translate(NO_INSERTIONS)).reshape(len(rows), -1)
    a3m = "".join(f">{name}\n{row}\n" for name, row in zip(names, rows, strict=True))
    return replace(query, profile=profile_of(weighted_frequencies(columns)), a3m=a3m)


def parse_afa(text: str, default_name: str) -> Protein:
    """Aligned FASTA, a2m and a3m."""
    return from_rows(fasta_rows(text, default_name))


def fasta_rows(text: str, default_name: str) -> Records:
    """MMseqs2 and HH-suite end each search's result with a null. Those of one query are joined."""
    if COMPLEX.match(text):
        raise InputError("is ColabFold's alignment of a complex; give one chain's")
    results = [sequence_rows(fasta_records(part, default_name)) for part in text.split("\0")]
    first, *others = [rows for rows in results if rows] or [[]]
    if stranger := next((rows[0][0] for rows in others if rows[0][1] != first[0][1]), None):
        raise InputError(f"holds the alignments of {first[0][0]} and of {stranger}; give one")
    return first + [row for rows in others for row in rows[1:]]


def parse_a3m(text: str, default_name: str) -> Protein:
    """An a3m's query seldom has gaps, and old versions of MMseqs2 wrote one in place of an X."""
    rows = fasta_rows(text, default_name)
    protein, (before, gap, after) = from_rows(rows), rows[0][1].partition("-")
    if gap:
        log.warning(
            "%s has gaps in its own row (%d, the first after residue %d), which are left out; "
            "write X where one stands for an unknown residue",
            *(protein.name, 1 + after.count("-"), len(before.replace(".", ""))),
        )
    return protein
