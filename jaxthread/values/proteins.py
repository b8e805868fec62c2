"""The plain data types for the two sides of an alignment."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxthread.values.distances import Distances
from jaxthread.values.errors import InputError
from jaxthread.values.numbering import place_resolved, residues_between, runs_of
from jaxthread.values.surroundings import Surroundings

AMINO_ACIDS = "ARNDCQEGHILKMFPSTWYV"
"""The column order of every per-amino-acid array. Index 20 stands for any other letter."""

INDICES = np.array([AMINO_ACIDS.find(chr(code)) % 21 for code in range(128)], np.uint8)
MAX_LENGTH = 4000
LEAST_PLDDT = 50
"""Below this, AlphaFold's authors say that coordinates should not be interpreted."""


def residue_indices(sequence: str) -> Int[np.ndarray, " residue"]:
    return INDICES[np.frombuffer(sequence.encode(), np.uint8)]


def as_plddt(values: Float[np.ndarray, " residue"]) -> Float[np.ndarray, " residue"]:
    """Predictors write it on a scale of 100, or of 1."""
    return values * 100 if values.max() <= 1 else values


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
    a3m: str | None = None
    """The alignment behind the profile, to pass on to other programs."""
    distances: Distances | None = None
    """For a query, what is known beyond our own prediction."""

    def __post_init__(self) -> None:
        if not 0 < len(self) <= MAX_LENGTH:
            raise InputError(
                f"{self.name} has {len(self):,} residues; jaxthread takes 1 to {MAX_LENGTH:,}"
            )
        if self.profile is not None and len(self.profile.frequencies) != len(self):
            raise InputError(f"{self.name}: the profile's length differs from the sequence's")

    def __len__(self) -> int:
        return len(self.sequence)

    def arrays(self) -> list[np.ndarray]:
        """With the sequence, all that the networks read."""
        parts = (self.profile, self.distances)
        return [array for part in parts if part is not None for array in vars(part).values()]

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two proteins that encode alike, whatever their names."""
        digest = hashlib.sha256(self.sequence.encode())
        for array in self.arrays():
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:32]

    def identical(
        self, other: "Protein", pairs: Int[np.ndarray, "pair 2"]
    ) -> Bool[np.ndarray, " pair"]:
        """Whether each pair of positions holds the same, known amino acid."""
        ours, theirs = residue_indices(self.sequence), residue_indices(other.sequence)
        return (ours[pairs[:, 0]] == theirs[pairs[:, 1]]) & (ours[pairs[:, 0]] < 20)


class Atoms(NamedTuple):
    """A chain's heavy atoms, C-alphas aside."""

    residues: Int[np.ndarray, " atom"]
    """Rising indices among the resolved residues."""
    names: np.ndarray
    """As bytes."""
    positions: Float[np.ndarray, "atom 3"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Template(Protein):
    """One protein chain. Its sequence holds the residues that have a C-alpha, and no others."""

    alpha_carbons: Float[np.ndarray, "residue 3"]
    """In angstroms."""
    numbers: tuple[str, ...]
    """The author's residue numbers, with insertion codes."""
    chain: str = "A"
    atoms: Atoms | None = None
    deposited: str | None = None
    """The full sequence, unresolved residues included, if the file gives it."""
    b_factors: Float[np.ndarray, " residue"] | None = None
    """Each residue's mean, if they differ."""
    plddt: Float[np.ndarray, " residue"] | None = None
    """From 0 to 100, if this is a predicted structure."""
    note: str | None = None
    """Why this chain of its file was used, if there was a choice."""
    description: str = ""
    """The protein's name or else the entry's title, on one line, if the file gives either."""
    surroundings: Surroundings | None = None
    """Its ligands and assembly; None if its source does not keep them."""
    reference: str | None = None
    """For a bare trace, the public entry that has the rest of it, such as "pdb:5mdh_A"."""

    def extent(self) -> str:
        return f"{self.numbers[0]}-{self.numbers[-1]}"

    def between(self, span: str) -> "Template":
        """The residues from one author's number to another, such as "10-120" or "-3:52A"."""
        try:
            kept = residues_between(self.numbers, span)
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from error
        if not len(kept):
            raise InputError(f"{self.name} has no residues {span}; it has {self.extent()}")
        if (atoms := self.atoms) is not None:
            chosen = np.isin(atoms.residues, kept)
            indices = np.searchsorted(kept, atoms.residues[chosen]).astype(np.int16)
            atoms = Atoms(indices, atoms.names[chosen], atoms.positions[chosen])
        return replace(
            self,
            sequence="".join(self.sequence[i] for i in kept),
            alpha_carbons=self.alpha_carbons[kept],
            numbers=tuple(self.numbers[i] for i in kept),
            atoms=atoms,
            deposited=self.in_full()[0],
            b_factors=None if self.b_factors is None else self.b_factors[kept],
            plddt=None if self.plddt is None else self.plddt[kept],
            profile=self.profile
            and Profile(self.profile.frequencies[kept], self.profile.log_odds[kept]),
        )

    def with_masking(self, mask_plddt: bool | None) -> "Template":
        """True takes the B-factors for pLDDT, False masks nothing, and None leaves it as read."""
        if mask_plddt is False:
            return replace(self, plddt=None)
        if mask_plddt and self.plddt is None and self.b_factors is not None:
            return replace(self, plddt=as_plddt(self.b_factors))
        return self

    def trusted(self) -> Bool[np.ndarray, " residue"]:
        """All but a predicted structure's stretches of low confidence."""
        if self.plddt is None:
            return np.ones(len(self), bool)
        nearby = np.lib.stride_tricks.sliding_window_view(np.pad(self.plddt, 2, "edge"), 5)
        return np.median(nearby, 1) >= LEAST_PLDDT

    def masked(self) -> str:
        """The residues that are not `trusted`, by the author's numbers, such as "1-30,88"."""
        return ",".join(
            self.numbers[run[0]] + (f"-{self.numbers[run[-1]]}" if len(run) > 1 else "")
            for run in runs_of(~self.trusted())
        )

    def masking_note(self) -> str | None:
        if not (masked := self.masked()):
            return None
        return (
            f"{self.name}: residues {masked} are masked, as their pLDDT is under {LEAST_PLDDT}; "
            "--no-mask-plddt (mask_plddt=False) uses them"
        )

    def index_of(self, number: str) -> int:
        """Of the resolved residue with that author's number."""
        if number.upper() not in self.numbers:
            raise InputError(f"{self.name} has no residue {number!r} resolved in {self.extent()}")
        if self.numbers.count(number.upper()) > 1:
            raise InputError(f"{self.name} has several residues {number}; renumber its file")
        return self.numbers.index(number.upper())

    def in_full(self) -> tuple[str, Int[np.ndarray, " residue"]]:
        """The sequence with its unresolved residues, and the place in it of each resolved one."""
        places = self.deposited and place_resolved(self.sequence, self.numbers, self.deposited)
        if self.deposited is None or not isinstance(places, np.ndarray):
            return self.sequence, np.arange(len(self))
        letters = np.array(list(self.deposited))
        letters[places] = list(self.sequence)
        return "".join(letters), places

    def atom(self, name: str) -> Float[np.ndarray, "residue 3"]:
        """Each residue's atom of that name; NaN where it has none."""
        if name == "CA":
            return self.alpha_carbons
        positions = np.full((len(self), 3), np.nan, np.float32)
        if self.atoms is not None:
            chosen = self.atoms.names == name.encode()
            positions[self.atoms.residues[chosen]] = self.atoms.positions[chosen]
        return positions

    def all_atoms(self) -> tuple[Int[np.ndarray, " atom"], Float[np.ndarray, "atom 3"]]:
        """Each atom's residue and position: the C-alphas, then `atoms`."""
        if self.atoms is None:
            return np.arange(len(self)), self.alpha_carbons
        return (
            np.concatenate([np.arange(len(self)), self.atoms.residues]),
            np.concatenate([self.alpha_carbons, self.atoms.positions]),
        )

    def arrays(self) -> list[np.ndarray]:
        return [*super().arrays(), self.alpha_carbons]
