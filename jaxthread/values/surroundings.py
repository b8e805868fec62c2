"""What lies beside a chain: bound molecules, and the other chains of its biological assembly."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

CONTACT = 4.5
"""Heavy atoms that are nearer than this, in angstroms, touch."""
MOST_COPIES = 60
"""Of a larger assembly only the size is kept."""

Motion = Float[np.ndarray, "4 4"]
"""A rotation and a shift, which multiply a column (x, y, z, 1)."""


def moved(points: Float[np.ndarray, "*points 3"], motion: Motion) -> Float[np.ndarray, "*points 3"]:
    return points @ motion[:3, :3].T + motion[:3, 3]


@dataclass(frozen=True, eq=False)
class Ligand:
    """One residue that is no water and no part of a polymer."""

    code: str
    """In the wwPDB's dictionary of components, such as "NAD" or "ZN"."""
    description: str
    """Its chemical name, or "" if the file gives none."""
    chain: str
    number: str
    """With `chain`, the author's label for it in the template's file."""
    names: tuple[str, ...]
    """Of its heavy atoms."""
    elements: tuple[str, ...]
    positions: Float[np.ndarray, "atom 3"]
    share: float = 1.0
    """Of the residues that touch it in the template's file, the part that are the template's."""

    @property
    def label(self) -> str:
        return " ".join(filter(None, (self.code, self.chain, self.number)))


@dataclass(frozen=True, eq=False)
class Surroundings:
    ligands: tuple[Ligand, ...] = ()
    """Those that touch the chain."""
    copies: int = 0
    """Of this protein in its biological assembly, itself included; 0 if the file names none."""
    motions: tuple[Motion, ...] = ()
    """They lay the chain on each of the other copies."""
    partners: int = 0
    """The assembly's chains of other proteins, short peptides aside."""
