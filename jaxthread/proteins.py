"""The plain data types for the two sides of an alignment."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from jaxthread.errors import InputError

AMINO_ACIDS = "ARNDCQEGHILKMFPSTWYV"
"""The column order of every per-amino-acid array. Index 20 stands for any other letter."""

MAX_LENGTH = 4000


@dataclass(frozen=True, eq=False)
class Profile:
    """What a multiple alignment says about each position of a protein."""

    frequencies: Float[np.ndarray, "residue 20"]
    log_odds: Float[np.ndarray, "residue 20"]
    """In bits."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Protein:
    """A named sequence in upper-case one-letter codes."""

    name: str
    sequence: str
    profile: Profile | None = None

    def __post_init__(self) -> None:
        if not 0 < len(self) <= MAX_LENGTH:
            raise InputError(
                f"{self.name} has {len(self):,} residues; jaxthread takes 1 to {MAX_LENGTH:,}"
            )
        if self.profile is not None and len(self.profile.frequencies) != len(self):
            raise InputError(f"{self.name}: the profile's length differs from the sequence's")

    def __len__(self) -> int:
        return len(self.sequence)


@dataclass(frozen=True, eq=False, kw_only=True)
class Template(Protein):
    """One protein chain. Its sequence holds the residues that have a C-alpha, and no others."""

    alpha_carbons: Float[np.ndarray, "residue 3"]
    """In angstroms."""
    numbers: tuple[str, ...]
    """The author's residue numbers, with insertion codes."""
    chain: str = "A"
