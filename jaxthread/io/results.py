"""The folder of results that `jaxthread thread` writes for each query, and whose it is."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from jaxthread.io.alignments import one_word
from jaxthread.io.names import folder_names
from jaxthread.io.overwriting import (
    Inputs,
    Record,
    checksum,
    is_signed_file,
    stored_at,
    write_folder,
)
from jaxthread.values.numbering import match_residues
from jaxthread.values.proteins import Protein

RECORD = ".jaxthread-results"
NO_IDS = ("query", "101")
"""What we, and ColabFold, call any protein."""
FIRST_MARK = ".done"
"""Folders of the first format have this in place of a record: the file that was written last."""
INDEX, TABLE = "index.html", "summary.tsv"
"""These lie beside the folders of a run of many queries."""
FILES = (
    *("hits.tsv", "alignments.txt", "alignments.fasta", "model.pdb", "report.html"),
    *(f"handoff/{name}" for name in ("alphafold3.json", "boltz.yaml", "query.a3m", "view.pml")),
    *(f"handoff/{name}" for name in ("view.cxc", "colabfold/mod1.cif", "viewer/template.pdb")),
    *(f"handoff/modeller/alignment.{ending}" for ending in ("pir", "template.*.pdb")),
)


def is_our_output(structure: Path) -> bool:
    """Whether this file has its place in a folder of results, or is as we wrote it elsewhere."""
    for name in (name for name in FILES if structure.match(name)):
        folder = structure.parents[name.count("/")]
        if all((folder / beside).is_file() for beside in ("hits.tsv", "alignments.txt")):
            return True
    return is_signed_file(structure)


def first_format_files(folder: Path) -> list[Path]:
    """Those that have not been changed since the mark was written."""
    if stored_at(mark := folder / FIRST_MARK) is None:
        return []
    found = (path for name in (FIRST_MARK, *FILES) for path in folder.glob(name) if path.is_file())
    return [path for path in found if path.stat().st_mtime_ns <= mark.stat().st_mtime_ns]


def record_in(folder: Path) -> Record:
    if (record := Record.at(folder / RECORD)).files:
        return record
    files = {
        path.relative_to(folder).as_posix(): stored_at(path) or b""
        for path in first_format_files(folder)
    }
    marked, rows = (
        files.get(name, b"").decode(errors="replace").split()
        for name in (FIRST_MARK, "alignments.fasta")
    )
    if len(marked) != 3 or len(rows) < 2:
        return record
    about = {"query": marked[2], "sequence": rows[1].replace("-", "")}
    return Record({name: [checksum(data)] for name, data in files.items()}, "", about)


def identity(query: Protein) -> dict[str, str]:
    return {"query": one_word(query.name), "sequence": query.sequence}


def belongs(record: Record, query: Protein) -> bool:
    """To the same sequence under the same id, or to another version of that protein."""
    name, sequence = record.about.get("query"), record.about.get("sequence")
    if name != one_word(query.name) or not sequence:
        return False
    if name in NO_IDS:
        return sequence == query.sequence
    return match_residues(sequence, query.sequence) is not None


def result_folders(output: Path, queries: Sequence[Protein]) -> list[Path]:
    """For each query, the folder that holds its results already, or else one that is no other's."""
    owned: dict[str, dict[str, Record]] = defaultdict(dict)
    for folder in sorted(output.iterdir()):
        if name := (record := record_in(folder)).about.get("query"):
            owned[name][folder.name] = Record(about=record.about)

    def own(query: Protein) -> str | None:
        records = owned.get(one_word(query.name), {})
        return next((name for name, record in records.items() if belongs(record, query)), None)

    found = list(map(own, queries))
    waiting = [query.name for query, name in zip(queries, found, strict=True) if name is None]
    in_use = [INDEX, TABLE, *(name for some in owned.values() for name in some)]
    new = iter(folder_names(waiting, in_use))
    return [output / (name or next(new)) for name in found]


def holds_results(folder: Path, run: str) -> bool:
    """Whether all that this run wrote is there, unchanged."""
    record = Record.at(folder / RECORD)
    return record.about.get("run") == run and record.is_whole(folder)


def claimed(folder: Path, query: Protein) -> Record:
    """Of two runs that reach for one free folder, only one can create its record."""
    folder.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError), (folder / RECORD).open("xb") as file:
        file.write(Record(about=identity(query)).as_bytes())
    return record_in(folder)


def write_results(
    folder: Path,
    query: Protein,
    run: str,
    files: Mapping[str, str],
    inputs: Inputs,
    **figures: object,
) -> Path:
    """Returns where they went: into `folder`, unless another query has taken it meanwhile.

    The `figures` are kept in its record, for the run's table.
    """
    while (old := claimed(folder, query)).about.get("query") and not belongs(old, query):
        (folder,) = result_folders(folder.parent, [query])
    about = identity(query) | {"run": run, "figures": json.dumps(figures)}
    write_folder(folder / RECORD, old, files, inputs, **about)
    return folder
