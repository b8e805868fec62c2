"""HH-suite profiles."""

from pathlib import Path

import numpy as np

from jaxthread.errors import InputError
from jaxthread.io.text import read_text
from jaxthread.proteins import AMINO_ACIDS, Profile, Protein

BACKGROUND_SHARE = 0.1
"""Keeps the log-odds finite: the file's frequencies have no pseudocounts."""


def probabilities(fields: list[str]) -> list[float]:
    """The file holds `-1000 * log2(p)`, and `*` for zero."""
    return [0.0 if field == "*" else 2 ** (-int(field) / 1000) for field in fields]


def read_hhm(path: Path) -> Protein:
    """The profile, with its master sequence."""
    rows = [line.split() for line in read_text(path).partition("\nNULL ")[2].splitlines()]
    try:
        order = [rows[1][1:].index(letter) for letter in AMINO_ACIDS]
        background = np.array(probabilities(rows[0]))[order]
        states = [row for row in rows[2:] if len(row) >= 22]
        frequencies = np.array([probabilities(row[2:22]) for row in states])[:, order]
    except (IndexError, ValueError) as error:
        raise InputError(f"{path}: not an HH-suite profile") from error
    log_odds = np.log2((1 - BACKGROUND_SHARE) * frequencies / background + BACKGROUND_SHARE)
    sequence = "".join(row[0] for row in states).upper()
    return Protein(name=path.stem, sequence=sequence, profile=Profile(frequencies, log_odds))
