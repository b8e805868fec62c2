"""What a model takes from its templates beside the chain, and what it does not."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Int

from jaxthread.values.surroundings import Ligand, Motion

ASSEMBLY = "assembly"


@dataclass(frozen=True, eq=False, kw_only=True)
class Bound(Ligand):
    """A template's ligand, with its `positions` in the model."""

    template: str
    site: tuple[int, ...]
    """The query's residues, from 0, that are aligned to those that touch it in the template."""
    identity: float
    """The share of the template's site that the query has unchanged."""
    rmsd: float
    """Between the two backbones around it, in angstroms."""


@dataclass(frozen=True)
class LeftOut:
    template: str
    label: str
    """A ligand's, or `ASSEMBLY`, or "ligands and assembly" if the template's source has neither."""
    description: str
    reason: str


@dataclass(frozen=True, eq=False)
class Assembly:
    """Copies of the model, placed as those of one template are."""

    template: str
    motions: tuple[Motion, ...]
    """They move the model to each copy. The first leaves it where it is."""
    ligands: tuple[tuple[Bound, ...], ...]
    """Each copy's, in place. One that copies would share, as on an axis, is the first one's."""
    interface: Int[np.ndarray, " member"]
    """The query's residues, from 0, that are aligned to the template's interface."""
    identity: float
    """The share of the template's interface that the query has unchanged."""
    clashes: int
    """How many of a copy's residues overlap another copy."""
