"""HH-suite's reports, of which only the hits' names and the database's size matter here."""

import re
import statistics
from pathlib import Path
from typing import NamedTuple

from jaxthread.io.text import read_text
from jaxthread.values.errors import InputError

NUMBER = r"\d+(?:\.\d*)?(?:[Ee][-+]?\d+)?"
SCORES = re.compile(
    rf"^ *(\d+) .* \d+\.\d +({NUMBER}) +({NUMBER}) +-?[\d.]+ +-?[\d.]+ +\d+ +\d+-.*\(\d+\) *$",
    re.MULTILINE,
)
"""A row of the table of hits: its number, E-value and P-value."""


class Report(NamedTuple):
    length: int
    """The query's."""
    searched: int
    """The size of the database."""
    names: list[str]


def size_before_prefilter(text: str, threshold: float) -> float:
    """HHblits reports how many entries passed its prefilter, but its E-values are for all N.

    They are P N (threshold / N)^a (HH-suite's `CalculateHHblitsEvalues`), where a is 0.4 for a
    template of one sequence, and grows with its diversity. Older reports do not give that.
    """
    query = re.search(r"^\s*Neff\s+(\d+(?:\.\d+)?)", text, re.MULTILINE)
    slope = 0.02 * (1 - 0.1 * (float(query[1]) - 1 if query else 0))
    diversity = dict(re.findall(r"^\s*No (\d+)\s+>.*\n.*Template_Neff=(\d+\.?\d*)", text, re.M))
    sizes: dict[bool, list[float]] = {True: [], False: []}
    for number, evalue, pvalue in SCORES.findall(text):
        if min(float(evalue), float(pvalue)) > 0:
            a = min(0.9, 0.4 + slope * (float(diversity.get(number, 1)) - 1))
            ratio = min(float(evalue) / float(pvalue), 1e12)
            sizes[number in diversity].append((ratio / threshold**a) ** (1 / (1 - a)))
    # Without the diversities each is too low, and least so for the template of least diversity.
    return statistics.median(sizes[True]) if sizes[True] else max(sizes[False], default=0)


def database_size(text: str, counted: int) -> int:
    command = "".join(re.findall(r"^\s*Command\s+(.*)", text, re.MULTILINE)[:1])
    if not re.match(r"(\S*/)?hhblits[^\s/]*(\s|$)", command) or "-noprefilt" in command.split():
        return counted
    threshold = re.search(rf"-pre_evalue_thresh\s+({NUMBER})", command)
    before = size_before_prefilter(text, (float(threshold[1]) if threshold else 0) or 1000)
    return max(counted, round(before))


def read_hhr(path: Path) -> Report:
    """The table may list more hits than are aligned below it, but it cuts long names short."""
    text = read_text(path)
    length, searched = (
        re.search(rf"^\s*{key}\s+(\d+)", text, re.MULTILINE)
        for key in ("Match_columns", "Searched_HMMs")
    )
    if not length:
        raise InputError(f"{path}: not an .hhr report from HH-suite")
    listed = re.findall(
        r"^\s*(\d+) (\S+) .*\(\d+\)\s*$", re.split(r"\n\s*No \d+\s", text)[0], re.MULTILINE
    )
    aligned = re.findall(r"^\s*No (\d+)\s+>(\S+)", text, re.MULTILINE)
    if not (names := list(dict.fromkeys(dict(listed + aligned).values()))):
        raise InputError(f"{path}: lists no hits")
    counted = int(searched[1]) if searched else len(names)
    return Report(int(length[1]), database_size(text, counted), names)
