"""A 3D model of the query's backbone."""

from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float, Int

from jaxthread.values.alignment import Alignment
from jaxthread.values.proteins import Atoms, Template

ATOMS = ("N", "CA", "C", "O", "CB")


@dataclass(frozen=True, eq=False)
class Domain:
    """A part of the query that folds by itself. It need not be continuous in sequence."""

    residues: Int[np.ndarray, " member"]
    """Counted from 0, in order."""
    templates: tuple[str, ...]
    """The names of those that it was built on, best first; none if it was built without."""


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Side chains are not built."""

    sequence: str
    atoms: Float[np.ndarray, "residue 5 3"]
    """`ATOMS`, in angstroms, in the first template's frame. A glycine's CB is NaN."""
    confidence: Float[np.ndarray, " residue"]
    """The predicted lDDT of each C-alpha, from 0 to 1."""
    alignments: tuple[Alignment, ...]
    """Those that it was built from."""
    pae: Float[np.ndarray, "residue residue"] | None = field(default=None, kw_only=True)
    """The expected error of residue j, in angstroms, once residue i is laid on the truth."""
    domains: tuple[Domain, ...] = field(default=(), kw_only=True)
    """In the order of their first residues. Linkers and disordered ends belong to none."""
    disorder: Float[np.ndarray, " residue"] | None = field(default=None, kw_only=True)
    """The probability that an experiment would not resolve each residue."""

    @property
    def alpha_carbons(self) -> Float[np.ndarray, "residue 3"]:
        return self.atoms[:, 1]

    def as_template(self) -> Template:
        """Chain A, numbered from 1."""
        residues, kinds = np.nonzero(np.isfinite(self.atoms[..., 0]) & (np.array(ATOMS) != "CA"))
        return Template(
            name="model",
            sequence=self.sequence,
            alpha_carbons=self.alpha_carbons,
            numbers=tuple(str(i + 1) for i in range(len(self.sequence))),
            atoms=Atoms(residues, np.array(ATOMS, "S4")[kinds], self.atoms[residues, kinds]),
            plddt=100 * self.confidence,
        )

    def __repr__(self) -> str:
        names = ", ".join(alignment.template.name for alignment in self.alignments)
        lddt = self.confidence.mean()
        return f"<Model of {len(self.sequence)} residues on {names}: predicted lDDT {lddt:.2f}>"
