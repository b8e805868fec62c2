"""One table of all the queries whose results are in a folder, and the page that shows it."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

from filelock import FileLock

from jaxthread.io.alignments import one_word
from jaxthread.io.overwriting import Inputs, Record, write_folder
from jaxthread.io.results import INDEX, TABLE, record_in, result_folders
from jaxthread.io.tsv import format_tsv
from jaxthread.values.proteins import Protein

RECORD = ".jaxthread-index"
COLUMNS = (
    *("query", "length", "status", "template", "probability", "domain_tm", "identity"),
    *("coverage", "domains", "domains_with_template", "predicted_lddt", "folder", "description"),
)

Row = dict[str, object]


def row_of(name: str, sequence: str, status: str, **known: object) -> Row:
    blank: Row = dict.fromkeys(COLUMNS, "")
    return blank | {"query": name, "length": len(sequence), "status": status} | known


def stored_row(folder: Path) -> Row | None:
    """None unless it holds a query's results. Those of version 0.3 come with no figures."""
    record = record_in(folder)
    if not record.files or record.token or "query" not in record.about:
        return None
    figures = json.loads(record.about.get("figures", "{}"))
    status = "template" if "template" in figures else "no template" if figures else "earlier run"
    name, sequence = record.about["query"], record.about["sequence"]
    return row_of(name, sequence, status, folder=folder.name, **figures)


def summary_rows(output: Path, queries: Sequence[Protein]) -> list[Row]:
    """This run's queries in their order, and then those of other runs."""
    own = dict(zip(result_folders(output, queries), queries, strict=True))
    rows = [
        stored_row(folder) or row_of(one_word(query.name), query.sequence, "no result")
        for folder, query in own.items()
    ]
    others = (folder for folder in sorted(output.iterdir()) if folder not in own)
    return [*rows, *filter(None, map(stored_row, others))]


def write_summary(
    output: Path, queries: Sequence[Protein], page: Callable[[list[Row]], str], inputs: Inputs
) -> Path | None:
    """Returns the page, which a folder that has only ever had one query goes without."""
    record = output / RECORD
    if not record.exists() and len(summary_rows(output, queries)) < 2:
        return None
    # Shards end at any time, and the last to write must have seen all the others' results.
    with FileLock(output / f"{RECORD}.lock"):
        rows = summary_rows(output, queries)
        table = format_tsv(COLUMNS, ([row[name] for name in COLUMNS] for row in rows))
        write_folder(record, Record.at(record), {INDEX: page(rows), TABLE: table}, inputs)
    return output / INDEX
