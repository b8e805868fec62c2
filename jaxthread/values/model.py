"""A 3D model of the query."""

from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float, Int

from jaxthread.values.alignment import Alignment
from jaxthread.values.atoms import ATOM_NAMES
from jaxthread.values.carried import Assembly, Bound, LeftOut
from jaxthread.values.proteins import Atoms, Template, residue_indices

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
    sequence: str
    atoms: Float[np.ndarray, "residue 5 3"]
    """`ATOMS`, in angstroms, in the first template's frame. A glycine's CB is NaN."""
    confidence: Float[np.ndarray, " residue"]
    """The predicted lDDT of each C-alpha, from 0 to 1."""
    alignments: tuple[Alignment, ...]
    """Those that it was built from."""
    heavy_atoms: Float[np.ndarray, "residue 15 3"] | None = field(default=None, kw_only=True)
    """`atoms`, the rest of the side chain, and OXT, as `atom_names` says; NaN where it has none."""
    pae: Float[np.ndarray, "residue residue"] | None = field(default=None, kw_only=True)
    """The expected error of residue j, in angstroms, once residue i is laid on the truth."""
    domains: tuple[Domain, ...] = field(default=(), kw_only=True)
    """In the order of their first residues. Linkers and disordered ends belong to none."""
    disorder: Float[np.ndarray, " residue"] | None = field(default=None, kw_only=True)
    """The probability that an experiment would not resolve each residue."""
    disulfides: tuple[tuple[int, int], ...] = field(default=(), kw_only=True)
    """The bonded cysteines, counted from 0, the lower first."""
    ligands: tuple[Bound, ...] = field(default=(), kw_only=True)
    """The templates' ligands and metals whose sites are conserved, and that fit."""
    assembly: Assembly | None = field(default=None, kw_only=True)
    """A template's homo-oligomer, if the model covers its interface."""
    left_out: tuple[LeftOut, ...] = field(default=(), kw_only=True)
    """The templates' other ligands and assemblies, each with its reason."""

    @property
    def alpha_carbons(self) -> Float[np.ndarray, "residue 3"]:
        return self.atoms[:, 1]

    @property
    def atom_names(self) -> np.ndarray:
        """[residue, 15]: the PDB's name for each slot of `heavy_atoms`."""
        return ATOM_NAMES[residue_indices(self.sequence)].astype(str)

    def as_template(self) -> Template:
        """Chain A, numbered from 1."""
        atoms = self.atoms
        if self.heavy_atoms is not None:
            atoms = np.concatenate([atoms, self.heavy_atoms[:, len(ATOMS) :]], axis=1)
        names = self.atom_names[:, : atoms.shape[1]]
        residues, slots = np.nonzero(np.isfinite(atoms[..., 0]) & (names != "CA"))
        return Template(
            name="model",
            sequence=self.sequence,
            alpha_carbons=self.alpha_carbons,
            numbers=tuple(str(i + 1) for i in range(len(self.sequence))),
            atoms=Atoms(residues, names[residues, slots].astype("S4"), atoms[residues, slots]),
            plddt=100 * self.confidence,
        )

    def __repr__(self) -> str:
        names = ", ".join(alignment.template.name for alignment in self.alignments)
        lddt = self.confidence.mean()
        return f"<Model of {len(self.sequence)} residues on {names}: predicted lDDT {lddt:.2f}>"
