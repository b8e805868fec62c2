"""The table of hits."""

from collections.abc import Sequence
from pathlib import Path

from jaxthread.io.alignments import SUMMARY, one_word, summary
from jaxthread.io.text import read_text
from jaxthread.io.tsv import format_tsv
from jaxthread.values.errors import InputError
from jaxthread.values.hit import Hit

COLUMNS = (*SUMMARY, "evalue", "stage", "masked", "domain", "copies", "description")


def as_table(hits: Sequence[Hit]) -> str:
    rows = (
        [
            *summary(hit.alignment).values(),
            float(f"{hit.evalue:.2g}"),
            hit.stage,
            hit.alignment.template.masked(),
            ",".join(str(number + 1) for number in hit.domains),
            ",".join(map(one_word, hit.copies)),
            hit.description,
        ]
        for hit in hits
    )
    return format_tsv(COLUMNS, rows)


def joined_tables(paths: Sequence[Path]) -> str:
    header, bodies = as_table([]), []
    for path in paths:
        first, *rows = (line + "\n" for line in read_text(path).splitlines() if line.strip())
        if first != header:
            raise InputError(f"{path}: not a table written by `jaxthread search`")
        bodies += rows
    return header + "".join(bodies)
