"""An alignment in groups of ten columns, which wrap to any width and each bear their numbers."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from jaxthread.features.secondary_structure import secondary_structure
from jaxthread.io.alignments import by_column
from jaxthread.report.colours import PAIRS, band
from jaxthread.values.alignment import GAP, Alignment

WIDTH = 10
DIGIT_BANDS = {" ": None} | {str(digit): band(digit / 10, PAIRS) for digit in range(10)}


class Group(NamedTuple):
    lines: str
    """The query's number and letters, marks of identity, and the template's letters, number and
    secondary structure. Each number stands over or under its group's first residue."""
    digits: list[tuple[int | None, str]]
    """The pairs' confidence, in runs of one band."""
    is_jump: bool


def jumps(numbers: Sequence[str]) -> list[int]:
    """The residues whose number cannot be had by counting on from the one before."""
    leading = [re.match(r"-?\d+", number) for number in numbers[:-1]]
    return [
        index
        for index, before in enumerate(leading, 1)
        if not before or numbers[index] != str(int(before[0]) + 1)
    ]


def groups(alignment: Alignment) -> Iterator[Group]:
    """From the first match to the last. A jump in the template's numbering starts a new one."""
    template, (columns, confidence) = alignment.template, by_column(alignment)
    if not len(matched := np.flatnonzero(np.isfinite(confidence))):
        return
    first, stop = int(matched[0]), int(matched[-1]) + 1
    breaks = np.flatnonzero(np.isin(columns[:, 1], jumps(template.numbers))).tolist()
    edges = [first, *(column for column in breaks if first < column < stop), stop]
    starts = [start for ends in pairwise(edges) for start in range(*ends, WIDTH)]

    (ours, theirs), indices = alignment.rows(), columns.T.tolist()
    states = secondary_structure(template.alpha_carbons).replace("-", " ")
    states = "".join(" " if j == GAP else states[j] for j in indices[1])
    marks = np.full(len(columns), " ")
    marks[matched[alignment.query.identical(template, alignment.pairs)]] = "|"
    digits = np.full(len(columns), " ")
    digits[matched] = (10 * alignment.confidence).astype(int).clip(max=9)
    numbers = range(1, len(alignment.query) + 1), template.numbers

    def label(side: int, span: slice) -> str:
        places = enumerate(indices[side][span])
        return next((f"{' ' * k}{numbers[side][i]}" for k, i in places if i != GAP), "")

    for start, end in pairwise([*starts, stop]):
        span = slice(start, end)
        lines = (label(0, span), ours[span], "".join(marks[span]), theirs[span], label(1, span))
        yield Group(
            "\n".join(line.rstrip() for line in (*lines, states[span])),
            [(key, "".join(run)) for key, run in groupby(digits[span], DIGIT_BANDS.get)],
            start in edges[1:],
        )
