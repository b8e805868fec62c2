"""Other aligners, run live."""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from Bio.Align import PairwiseAligner, substitution_matrices
from jaxtyping import Int

from jaxthread.values.proteins import AMINO_ACIDS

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


def single_sequence_profile(name: str, sequence: str) -> str:
    """As `hhmake` writes it, which would take minutes for a library."""
    letters, transitions = sorted(AMINO_ACIDS), "0\t*\t*\t*\t*\t*\t*\t1000\t0\t0"
    lines = [
        "HHsearch 1.5",
        f"NAME  {name}",
        f"LENG  {len(sequence)}",
        "NEFF  1.0",
        "SEQ",
        f">{name}",
        sequence,
        "#",
    ]
    lines += [
        "NULL   " + "4322\t" * 20,
        "HMM    " + "\t".join(letters),
        "       M->M",
        f"       {transitions}",
    ]
    for number, letter in enumerate(sequence, 1):
        emissions = "\t".join("0" if other == letter else "*" for other in letters)
        lines += [f"{letter} {number:<4} {emissions}\t{number}", f"       {transitions}", ""]
    return "\n".join([*lines, "//\n"])


def write_hhsearch_database(sequences: dict[str, str], folder: Path) -> Path:
    """Of single-sequence profiles. Of `cs219`, hhsearch reads only the index."""
    kinds = {"a3m": ">{}\n{}\n".format, "hhm": single_sequence_profile, "cs219": "{1}".format}
    for kind, text_of in kinds.items():
        with (
            (folder / f"database_{kind}.ffdata").open("wb") as data,
            (folder / f"database_{kind}.ffindex").open("w") as index,
        ):
            for name, sequence in sorted(sequences.items()):
                print(
                    name,
                    data.tell(),
                    data.write(text_of(name, sequence).encode() + b"\0"),
                    sep="\t",
                    file=index,
                )
    return folder / "database"


def hhsearch(sequence: str, database: Path, cores: int) -> None:
    query = database.with_name("query.fasta")
    query.write_text(f">query\n{sequence}\n")
    arguments = [
        "-i",
        query,
        "-d",
        database,
        "-o",
        query.with_suffix(".hhr"),
        "-cpu",
        cores,
        "-v",
        0,
    ]
    subprocess.run(["hhsearch", *map(str, arguments)], check=True)
