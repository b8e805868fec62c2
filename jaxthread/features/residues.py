"""Residues as distributions over letters: the one form that every network's input comes from."""

from typing import Any

import numpy as np
from jaxtyping import Float

from jaxthread.values.proteins import AMINO_ACIDS

LETTERS = AMINO_ACIDS + "XBZUO"
"""The language model tells the last five apart. To the other networks they are one class."""
ROWS = np.eye(len(LETTERS), dtype=np.float32)[
    [LETTERS.index(letter if letter in LETTERS else "X") for letter in map(chr, range(128))]
]


def one_hot(sequence: str) -> Float[np.ndarray, "residue letter"]:
    return ROWS[np.frombuffer(sequence.encode(), np.uint8)]


def classes(residues: Float[Any, "*batch letter"]) -> Float[Any, "*batch 21"]:
    xp, known = residues.__array_namespace__(), len(AMINO_ACIDS)
    return xp.concat([residues[..., :known], residues[..., known:].sum(-1, keepdims=True)], axis=-1)
