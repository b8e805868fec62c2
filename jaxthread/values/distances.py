"""NDThreader's distance bins, and what a user may know about a query's distances."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float, Int

EDGES = np.arange(4.0, 17.0)
"""Between C-betas, in angstroms: a bin under 4, twelve of 1, and one beyond 16."""
BINS = len(EDGES) + 1
CONTACT_BINS = 5
"""The first so many are under 8 angstroms, which is CASP's definition of a contact."""


def binned(
    lengths: Float[Any, "*shape"], edges: np.ndarray, blur: float
) -> Float[Any, "*shape bin"]:
    """Each bin's share of a logistic distribution about each distance, in NumPy or in JAX."""
    tanh = lengths.__array_namespace__().tanh
    bounds = np.concatenate([[-1e3], edges, [1e3]]).astype(np.float32)
    low, high = (tanh((b - lengths[..., None]) / (2 * blur)) for b in (bounds[:-1], bounds[1:]))
    return abs(high - low) / 2


@dataclass(frozen=True, eq=False)
class Distogram:
    probabilities: Float[np.ndarray, "residue residue bin"]
    """All zero for a pair of which nothing is known."""

    @classmethod
    def of_points(cls, betas: Float[np.ndarray, "residue 3"], blur: float = 0.5) -> "Distogram":
        """A residue at NaN is unknown."""
        rows = (binned(np.linalg.norm(betas - beta, axis=1), EDGES, blur) for beta in betas)
        return cls(np.stack([np.nan_to_num(row).astype(np.float16) for row in rows]))

    def among(self, residues: Int[np.ndarray, " member"]) -> "Distogram":
        return Distogram(self.probabilities[np.ix_(residues, residues)])

    def correct(self, predicted: Float[np.ndarray, "residue residue bin"]) -> None:
        np.copyto(predicted, self.probabilities, where=self.probabilities.any(-1, keepdims=True))


@dataclass(frozen=True, eq=False)
class Ranges:
    """Pairs of residues, each with the probability that its distance is within bounds."""

    pairs: Int[np.ndarray, "pair 2"]
    bounds: Float[np.ndarray, "pair 2"]
    probabilities: Float[np.ndarray, " pair"]

    def among(self, residues: Int[np.ndarray, " member"]) -> "Ranges":
        kept = np.isin(self.pairs, residues).all(1)
        pairs = np.searchsorted(residues, self.pairs[kept])
        return Ranges(pairs, self.bounds[kept], self.probabilities[kept])

    def correct(self, predicted: Float[np.ndarray, "residue residue bin"]) -> None:
        """Raise each range to its probability.

        None is lowered: many programs list scores that rank pairs but are far too small as odds.
        """
        rows, columns = self.pairs.T
        starts, ends = np.append(0, EDGES), np.append(EDGES, np.inf)
        inside = (self.bounds[:, :1] < ends) & (self.bounds[:, 1:] > starts)
        before = predicted[rows, columns].astype(np.float32) + 1e-4
        within, without = before * inside, before * ~inside
        share = np.maximum(self.probabilities, within.sum(1) / before.sum(1))[:, None]
        after = sum(
            weight * part / (part.sum(1, keepdims=True) + 1e-30)
            for weight, part in ((share, within), (1 - share, without))
        )
        predicted[rows, columns] = predicted[columns, rows] = after


Distances = Distogram | Ranges
