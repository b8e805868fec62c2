"""HH-suite's and PSI-BLAST's profiles, and the choice of a reader for any MSA or profile."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from jaxthread.features.profile import profile_of, with_profile_of
from jaxthread.io.fasta import fasta_records, to_protein
from jaxthread.io.msa import from_rows, parse_a3m, parse_afa, sequence_rows
from jaxthread.io.records import ALIGNMENT_FORMATS, read_by_opening, stockholm, tidy
from jaxthread.io.text import read_text, without_gz
from jaxthread.values.errors import InputError
from jaxthread.values.proteins import AMINO_ACIDS, Protein, Template

Parser = Callable[[str, str], Protein]
"""From the text and a name to fall back on."""


def from_columns(name: str, row: str, order: Sequence[str], shares: np.ndarray) -> Protein:
    """`row` is the protein as in an a3m: a gap has a column, and an insertion has none."""
    ours = shares[:, [order.index(letter) for letter in AMINO_ACIDS]]
    letters = np.array(list(row))
    has_column, is_residue = ~np.char.islower(letters), letters != "-"
    frequencies = np.zeros((len(row), 20))
    frequencies[has_column] = ours / ours.sum(1, keepdims=True).clip(1e-30)
    return replace(to_protein(name, row), profile=profile_of(frequencies[is_residue]))


def parse_hhm(text: str, default_name: str) -> Protein:
    """The file holds `-1000 * log2(p)`, and `*` for zero.

    Its states' letters may be a consensus, or skip residues, so the protein is its first sequence.
    """
    header, *models = re.split(r"^HMM\b", text, flags=re.MULTILINE)
    name = re.search(r"^NAME +(\S+)", header, re.MULTILINE)
    shown = re.search(r"^SEQ\s*^(>.*?)^#", header, re.MULTILINE | re.DOTALL)
    try:
        (model,) = models
        order, *rows = (line.split() for line in model[: model.index("\n//")].splitlines())
        states = [row for row in rows if len(row) >= 22]
        costs = np.array([[x.replace("*", "inf") for x in row[2:22]] for row in states], float)
        records = sequence_rows(fasta_records(shown[1], default_name)) if shown else []
        row = records[0][1].replace(".", "") if records else "".join(state[0] for state in states)
        return from_columns(name[1] if name else default_name, row, order, 2 ** (-costs / 1000))
    except InputError:
        raise
    except (IndexError, ValueError) as error:
        raise InputError("not one whole HH-suite profile") from error


def parse_pssm(text: str, default_name: str) -> Protein:
    """From the observed percentages, so that every format gets the same pseudocounts."""
    order = re.search(r"^((?:\s+[A-Z]){20})(?:\s+[A-Z]){20}\s*$", text, re.MULTILINE)
    # Old versions leave no space before a score of -10.
    rows = re.findall(
        r"^[ \t]*(\d+)\s+([A-Za-z*-])(?:\s*-\d+|\s+\d+){20}((?:\s+\d+){20})", text, re.MULTILINE
    )
    if not order or not rows or [int(row[0]) for row in rows] != list(range(1, len(rows) + 1)):
        raise InputError("not a whole ASCII PSSM, as `psiblast -out_ascii_pssm` writes")
    if not re.search(r"\bK\s+Lambda\b", text, re.IGNORECASE):
        raise InputError(f"the PSSM is cut short: no table of K and Lambda follows row {len(rows)}")
    letters = "".join(row[1] for row in rows).upper()
    letters = re.sub(r"\*$", "-", letters.replace("-", "X"))
    shares = np.array([row[2].split() for row in rows], float)
    return from_columns(default_name, letters, order[1].split(), shares)


def parse_stockholm(text: str, default_name: str) -> Protein:
    return from_rows(sequence_rows(stockholm(tidy(text))))


PARSERS: dict[str, Parser] = {
    ".hhm": parse_hhm,
    ".a3m": parse_a3m,
    **dict.fromkeys((".a2m", ".afa"), parse_afa),
    **dict.fromkeys((".sto", ".sth", ".stk", ".stockholm"), parse_stockholm),
    **dict.fromkeys((".pssm", ".mtx"), parse_pssm),
}
"""Of several files beside one structure, the first in this order is read."""
OPENINGS = {"HHsearch": parse_hhm, "Last position-specific": parse_pssm}


def parse_profile(text: str, suffix: str, default_name: str) -> Protein | None:
    """None unless the text's opening, or else its file's ending, is that of an MSA or a profile."""
    if records := read_by_opening(text, ALIGNMENT_FORMATS):
        return from_rows(sequence_rows(records))
    start = text[:1000].lstrip()
    by_opening = (parse for opening, parse in OPENINGS.items() if start.startswith(opening))
    is_a3m = re.match(r"#\d+[\d,]*\t\d", start)  # ColabFold's lengths and copies
    parse = next(by_opening, None) or PARSERS.get(suffix.lower()) or (parse_a3m if is_a3m else None)
    return parse(text, default_name) if parse else None


def add_profile(chains: Sequence[Template], path: Path) -> list[Template]:
    """To each of one file's chains that is the profile's protein. One of them must be."""
    text, plain = read_text(path, nulls=True), without_gz(path)
    try:
        master = parse_profile(text, plain.suffix, plain.stem) or parse_afa(text, plain.stem)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    found = [with_profile_of(chain, master) for chain in chains]
    if not any(found):
        raise InputError(
            f"{path}: is a profile of {master.name}, another protein than {chains[0].name}"
        )
    return [new or old for new, old in zip(found, chains, strict=True)]


def profiles_in(folders: Iterable[Path]) -> dict[Path, list[Path]]:
    """The MSAs and profiles there, by their paths without the endings."""
    found = defaultdict(list)
    for path in (path for folder in folders for path in sorted(folder.iterdir())):
        if without_gz(path).suffix.lower() in PARSERS:
            found[without_gz(path).with_suffix("")].append(path)
    order = list(PARSERS)
    return {
        stem: sorted(paths, key=lambda p: order.index(without_gz(p).suffix.lower()))
        for stem, paths in found.items()
    }
