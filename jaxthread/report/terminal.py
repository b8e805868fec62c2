"""Alignments in colour."""

from collections.abc import Sequence

import numpy as np
from rich.console import Console
from rich.text import Text

from jaxthread.io.alignments import MARGIN, blocks, heading, lines_of
from jaxthread.report.colours import PAIRS, band
from jaxthread.values.alignment import Alignment


def show(alignments: Sequence[Alignment], console: Console) -> None:
    """The same characters as the text format."""
    for number, alignment in enumerate(alignments):
        console.print(Text("\n" * bool(number) + heading(alignment), "bold"), soft_wrap=True)
        for block in blocks(alignment):
            query, template, digits = map(Text, lines_of(block))
            for column in np.flatnonzero(np.isfinite(block.confidence)).tolist():
                _, colour, ink = PAIRS[band(block.confidence[column], PAIRS)]
                for row in (query, template):
                    row.stylize(f"{ink} on {colour}", MARGIN + column, MARGIN + column + 1)
            console.print(Text("\n").join([Text(), query, template, digits]), soft_wrap=True)
