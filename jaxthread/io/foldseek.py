"""Foldseek's databases: sequences, headers and C-alphas, each in a table of its own."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from jaxtyping import Float

from jaxthread.io.identifiers import reference_of
from jaxthread.io.members import Member, Members
from jaxthread.io.mmseqs import PADDED, Table, beside
from jaxthread.io.residues import one_line
from jaxthread.values.errors import InputError
from jaxthread.values.numbering import counted
from jaxthread.values.proteins import Template

TABLES = ("", "_h", "_ca")
"""The endings of those that are read."""
CODES = b"ACDEFGHIKLMNPQRSTVWYX"
FROM_CODES = (CODES.ljust(32, b"X") * 2).ljust(256, b"X")
"""A masked residue has 32 added to its code."""


def alpha_carbons(stored: bytes, length: int) -> Float[np.ndarray, "residue 3"]:
    """Axis by axis: as floats, or as a start and 16-bit steps, in thousandths of an angstrom."""
    if len(stored) >= 12 * length > 12:
        return np.frombuffer(stored, "<f4", 3 * length).reshape(3, -1).T
    if not 6 <= len(stored) - 6 * length <= 7:
        raise InputError(f"its coordinates are not those of {length} residues")
    axes = np.frombuffer(stored, [("start", "<i4"), ("steps", "<i2", (length - 1,))], 3)
    return np.column_stack([axes["start"], axes["steps"]]).cumsum(1).T / 1000


def to_template(name: str, title: str, letters: bytes, stored: bytes) -> list[Template]:
    if not letters.isalpha():
        raise InputError("its sequence is not letters")
    if not np.isfinite(trace := alpha_carbons(stored, len(letters))).all():
        raise InputError("its coordinates are not numbers")
    reference = reference_of(name)
    template = Template(
        name=name,
        sequence=letters.decode(),
        alpha_carbons=np.ascontiguousarray(trace, np.float32),
        numbers=counted(len(letters)),
        chain=(reference and reference.chain) or "A",
        description=title,
        reference=reference and str(reference),
    )
    return [template]


def read_foldseek(path: Path) -> Members:
    """Of a clustered database, the representatives; `NAME_seq` is the one that has them all."""
    sequences, headers, traces = (Table(beside(path, ending)) for ending in TABLES)

    def each() -> Iterator[Member]:
        for key in sequences.keys:
            letters = sequences[key]
            letters = letters.translate(FROM_CODES) if sequences.flags & PADDED else letters
            header, letters, stored = headers[key], letters.strip().upper(), traces[key]
            name, _, title = one_line(header.decode(errors="replace")).partition(" ")
            read = partial(to_template, name := name or str(key), title, letters, stored)
            yield Member(name, header + letters + stored, read)

    return Members(len(sequences.keys), each())
