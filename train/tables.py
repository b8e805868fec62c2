"""The tab-separated tables of domains and of aligned pairs."""

import csv
import io
import lzma
import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from jaxthread.io.text import read_text, write_text
from jaxthread.io.tsv import format_tsv
from jaxthread.values.errors import InputError


class Pair(NamedTuple):
    query: str
    template: str
    tm_query: float
    tm_template: float
    cigar: str
    """M takes a residue of both, I of the query, D of the template."""

    @property
    def tm(self) -> float:
        return max(self.tm_query, self.tm_template)

    def columns(self) -> np.ndarray:
        runs = re.findall(r"(\d+)([MID])", self.cigar)
        return np.repeat(np.array([kind for _, kind in runs], "U1"), [int(n) for n, _ in runs])

    def lengths(self) -> tuple[int, int]:
        columns = self.columns()
        return int((columns != "D").sum()), int((columns != "I").sum())

    def matches(self) -> Int[np.ndarray, "match 2"]:
        return matched_positions(self.columns())

    @classmethod
    def of_itself(cls, name: str, length: int) -> "Pair":
        return cls(name, name, 1.0, 1.0, f"{length}M")

    def swapped(self) -> "Pair":
        cigar = self.cigar.translate(str.maketrans("ID", "DI"))
        return Pair(self.template, self.query, self.tm_template, self.tm_query, cigar)


def matched_positions(columns: np.ndarray) -> Int[np.ndarray, "match 2"]:
    return np.cumsum([columns != "D", columns != "I"], axis=1).T[columns == "M"] - 1


def is_right(found: Int[np.ndarray, "pair 2"], reference: Int[np.ndarray, "match 2"]) -> np.ndarray:
    """For each pair found, whether the reference has it."""
    return (found[:, None] == reference).all(2).any(1)


def columns_of(query_row: str, template_row: str) -> np.ndarray:
    """M, I or D for each column of two gapped rows."""
    both = zip(query_row, template_row, strict=True)
    return np.array(
        ["D" if q == "-" else "I" if t == "-" else "M" for q, t in both if q + t != "--"]
    )


def cigar_of(columns: np.ndarray) -> str:
    return "".join(f"{len(list(run))}{kind}" for kind, run in groupby(columns))


def read_table(path: Path, *required: str) -> list[dict[str, str]]:
    """Rows by lower-case column name. The file may be compressed with gzip or xz."""
    text = lzma.decompress(path.read_bytes()).decode() if path.suffix == ".xz" else read_text(path)
    lines = ([field.strip() for field in row] for row in csv.reader(io.StringIO(text), "excel-tab"))
    header, *rows = (row for row in lines if any(row))
    header = [name.lower() for name in header]
    if missing := [name for name in required if name not in header]:
        raise InputError(f"{path}: the first line needs a tab-separated column {missing[0]!r}")
    table = [dict(zip(header, row, strict=False)) for row in rows]
    for row in table:
        if missing := [name for name in required if not row.get(name)]:
            raise InputError(f"{path}: the row {' '.join(row.values())!r} has no {missing[0]}")
    return table


def read_pairs(path: Path) -> list[Pair]:
    rows = read_table(path, *Pair._fields)
    try:
        return [
            Pair(
                r["query"], r["template"], float(r["tm_query"]), float(r["tm_template"]), r["cigar"]
            )
            for r in rows
        ]
    except ValueError as error:
        raise InputError(f"{path}: a TM-score is not a number ({error})") from error


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    write_text(path, format_tsv(header, rows))
