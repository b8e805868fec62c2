"""Tab-separated tables."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

# A negative residue number, with or without an insertion code, is no formula.
FORMULA = re.compile(r"[=+@]|-(?!\d+[A-Za-z]?$)")


def as_text(value: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running a name as a formula."""
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value


def format_tsv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    table = io.StringIO()
    writer = csv.writer(table, "excel-tab", lineterminator="\n")
    writer.writerows([header, *([as_text(value) for value in row] for row in rows)])
    return table.getvalue()
