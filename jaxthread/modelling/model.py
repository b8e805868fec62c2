"""A first model: the template's C-alphas, with gaps bridged."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float

from jaxthread.alignment import Alignment
from jaxthread.io.coordinates import write_trace
from jaxthread.modelling.bridging import bridge


@dataclass(frozen=True, eq=False)
class Model:
    sequence: str
    alpha_carbons: Float[np.ndarray, "residue 3"]
    """In angstroms, in the template's frame."""
    confidence: Float[np.ndarray, " residue"]
    """The alignment's, for a residue at its template's position; 0 for one that was built."""

    def write(self, path: str | os.PathLike[str]) -> None:
        """As PDB or mmCIF, by the name's ending, with 100 x confidence as the B-factor."""
        write_trace(Path(path), self.sequence, self.alpha_carbons, 100 * self.confidence)


def build_model(alignment: Alignment) -> Model:
    """A C-alpha for every query residue. Unaligned stretches are filler, not predictions."""
    length, (rows, columns) = len(alignment.query), alignment.pairs.T
    trace, confidence = np.zeros((length, 3)), np.zeros(length)
    trace[rows], confidence[rows] = alignment.template.alpha_carbons[columns], alignment.confidence
    trace, kept = bridge(trace, np.isin(np.arange(length), rows))
    return Model(alignment.query.sequence, trace, confidence * kept)
