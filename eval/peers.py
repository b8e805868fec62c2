"""Other aligners, run live."""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from Bio.Align import PairwiseAligner, substitution_matrices
from jaxtyping import Int

BLOSUM62 = substitution_matrices.load("BLOSUM62")
OPEN, EXTEND = -11, -1


def biopython_aligner(mode: str) -> PairwiseAligner:
    return PairwiseAligner(
        mode=mode, substitution_matrix=BLOSUM62, open_gap_score=OPEN, extend_gap_score=EXTEND
    )


def needleman_wunsch(query: str, template: str) -> Int[np.ndarray, "pair 2"]:
    known = ("".join(a if a in BLOSUM62.alphabet else "X" for a in s) for s in (query, template))
    columns = biopython_aligner("global").align(*known)[0].indices.T
    return columns[(columns >= 0).all(1)]


def hhalign(query: Path, template: Path) -> Int[np.ndarray, "pair 2"]:
    """HH-suite's MAC alignment of two profiles, at its longest."""
    with TemporaryDirectory() as scratch:
        table = Path(scratch) / "pairs"
        files = ["-i", query, "-t", template, "-atab", table, "-o", Path(scratch) / "report"]
        subprocess.run(["hhalign", *map(str, files), "-mact", "0", "-v", "0"], check=True)
        first_hit = table.read_text().partition(">")[2].partition("\n>")[0]
    rows = [line.split()[:2] for line in first_hit.splitlines()[1:]]
    return np.array([row for row in rows if row and row[0].isdigit()], int).reshape(-1, 2) - 1
