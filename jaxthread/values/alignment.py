"""The result of aligning a query to a template."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float, Int

from jaxthread.values.calibration import sigmoid
from jaxthread.values.proteins import Protein, Template

if TYPE_CHECKING:
    from Bio import Align

GAP = -1


@dataclass(frozen=True, eq=False, repr=False)
class Alignment:
    query: Protein
    template: Template
    pairs: Int[np.ndarray, "pair 2"]
    """Rising, from 0: the query position, and the index among the template's resolved residues."""
    confidence: Float[np.ndarray, " pair"]
    """The probability that each pair is right, if the two proteins share a fold."""
    score: float
    """The log-odds that they do."""
    expected_tm: float
    """The predicted TM-score of the matched template residues, over the query's length."""
    made_by: tuple[Any, Path | None] = (None, None)
    """The weights and the language model that made it, which its model uses too."""
    probable: tuple[np.ndarray, np.ndarray] | None = None
    """`marginals`, as the flat indices of the cells that are not 0, and their values in 255ths."""
    domains: tuple[np.ndarray, ...] | None = None
    """The residues of each of the query's, if the search that made it has split the query."""

    @property
    def is_given(self) -> bool:
        """Whether every pair is certain, as in a user's own. A model follows it exactly."""
        return len(self.pairs) > 0 and bool((self.confidence == 1).all())

    @property
    def probability(self) -> float:
        """That the two proteins share a fold."""
        return float(sigmoid(self.score))

    @property
    def identity(self) -> float:
        """The share of the matched pairs that are the same amino acid."""
        return float(
            self.query.identical(self.template, self.pairs).sum() / max(1, len(self.pairs))
        )

    @property
    def marginals(self) -> Float[np.ndarray, "query template"]:
        """The CRF's probability of every match, chosen or not, before calibration."""
        dense = np.zeros((len(self.query), len(self.template)), np.float32)
        if self.probable is None:
            dense[*self.pairs.T] = self.confidence
        else:
            dense.flat[self.probable[0]] = self.probable[1] / 255
        return dense

    def columns(self) -> Int[np.ndarray, "column 2"]:
        """Every residue of both proteins in order, with `GAP` opposite an unmatched one."""
        columns: list[tuple[int, int]] = []
        row = column = 0
        for i, j in [*self.pairs.tolist(), (len(self.query), len(self.template))]:
            columns += [(skipped, GAP) for skipped in range(row, i)]
            columns += [(GAP, skipped) for skipped in range(column, j)]
            columns.append((i, j))
            row, column = i + 1, j + 1
        return np.array(columns[:-1])

    def rows(self) -> tuple[str, str]:
        """The two whole sequences, with dashes for gaps."""
        query, template = (
            "".join("-" if index == GAP else protein.sequence[index] for index in indices)
            for protein, indices in zip((self.query, self.template), self.columns().T, strict=True)
        )
        return query, template

    def to_biopython(self) -> "Align.Alignment":
        """The query is its first row."""
        from Bio import Align, Seq, SeqRecord

        records = [
            SeqRecord.SeqRecord(Seq.Seq(p.sequence), p.name) for p in (self.query, self.template)
        ]
        _, coordinates = Align.Alignment.parse_printed_alignment(
            [row.encode() for row in self.rows()]
        )
        return Align.Alignment(records, coordinates)

    def __repr__(self) -> str:
        return (
            f"<Alignment of {self.query.name} to {self.template.name}: {len(self.pairs)} pairs, "
            f"probability {self.probability:.3f}, expected TM-score {self.expected_tm:.2f}>"
        )
