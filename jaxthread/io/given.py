"""Alignments that the user has edited or got elsewhere: FASTA, a3m, PIR, Clustal and the like."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from jaxthread.io.alignments import one_word
from jaxthread.io.fasta import Records, fasta_records
from jaxthread.io.modeller import PLAIN
from jaxthread.io.msa import NO_INSERTIONS, sequence_rows
from jaxthread.io.names import folder_names
from jaxthread.io.records import ALIGNMENT_FORMATS, PIR_OPENING, pir_entries, read_by_opening
from jaxthread.io.structure import is_structure_file
from jaxthread.io.text import read_text, without_gz
from jaxthread.values.alignment import GAP, Alignment
from jaxthread.values.errors import InputError
from jaxthread.values.proteins import Protein, Template

TAKEN_AS_TRUE = 20.0
"""The score of a given alignment, whose probability is then 1."""

Choices = Callable[[str | None], list[Template]]
"""Reads a template's chain by its id, or with None one of each protein."""


class Row(NamedTuple):
    name: str
    letters: str
    columns: Int[np.ndarray, " letter"]
    """Where each letter stands; `GAP` for an insertion of an a3m, which is matched to nothing."""
    fields: Sequence[str] = ()
    """Of a PIR record's second line: its kind, file, first residue, chain and so on."""

    @property
    def file(self) -> str:
        is_structure = len(self.fields) > 1 and self.fields[0].startswith("structure")
        return self.fields[1] if is_structure else ""


class Mismatch(InputError):
    def __init__(self, message: str, matched: int) -> None:
        super().__init__(message)
        self.matched = matched


def to_rows(records: Records, is_a3m: bool) -> list[Row]:
    """In rows of one length, letter case means nothing, unless the file's name says a3m."""
    for name, text in records:
        if stray := re.search(r"[^A-Za-z.-]", text):
            raise InputError(f"{name} has {stray[0]!r}: not an amino acid or a gap")
    texts = [text for _, text in records]
    # `align` and `search` write the query again before each template.
    size = 2 if is_in_pairs([name for name, _ in records]) else len(records)
    blocks = [texts[start : start + size] for start in range(0, len(texts), size)]
    is_even = all(len({*map(len, block)}) == 1 for block in blocks)
    is_a3m = (is_a3m or not is_even) and not texts[0].islower()
    rows = []
    for index, (name, text) in enumerate(records):
        first = records[index - index % size]
        widths = [len(t.translate(NO_INSERTIONS) if is_a3m else t) for t in (text, first[1])]
        if widths[0] != widths[1]:
            raise InputError(f"{name} has {widths[0]} columns and {first[0]} has {widths[1]}")
        marks = np.array(list(text), "U1")
        inserted = is_a3m & (np.char.islower(marks) | (marks == "."))
        columns = np.where(inserted, GAP, np.cumsum(~inserted) - 1)
        rows.append(Row(name, re.sub("[.-]", "", text).upper(), columns[np.char.isalpha(marks)]))
    return rows


def is_in_pairs(names: Sequence[str]) -> bool:
    return len(names) % 2 == 0 and len({*names[::2]}) == 1


def read_rows(path: Path) -> list[Row]:
    text, titles = read_text(path, nulls=True), list[list[str]]()

    def pir(tidied: str) -> Records:
        entries = pir_entries(tidied)
        titles.extend([part.strip() for part in title.split(":")] for _, title, _ in entries)
        return [(name, row.replace("/", "-")) for name, _, row in entries]

    try:
        records = read_by_opening(text, ALIGNMENT_FORMATS | {PIR_OPENING: pir})
        records = sequence_rows(records or fasta_records(text, "row"))
        if len(records) < 2:
            raise InputError("an alignment needs two rows or more, as FASTA, a3m, PIR or Clustal")
        rows = to_rows(records, without_gz(path).suffix.lower() in (".a3m", ".a2m"))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return [r._replace(fields=t) for r, t in zip(rows, titles, strict=False)] or rows


def located(row: Row, sequence: str, owner: str, numbers: Sequence[object]) -> int:
    """Where the row begins in `sequence`, of which it may be a part. X stands for any letter."""
    if not row.letters:
        raise Mismatch(f"row {row.name} has no residues", 0)
    padded = sequence + " " * len(row.letters)
    mine = np.frombuffer(row.letters.encode(), np.uint8)
    own, plain = (
        np.lib.stride_tricks.sliding_window_view(np.frombuffer(s.encode(), np.uint8), len(mine))
        for s in (padded, padded.translate(PLAIN))
    )
    same = (own == mine) | (plain == mine) | (own == ord("X")) | (mine == ord("X")) & (own > 32)
    if len(starts := np.flatnonzero(same.all(1))) == 1:
        return int(starts[0])
    if len(starts):
        message = f"row {row.name} fits {len(starts)} parts of {owner}; give the whole sequence"
        raise Mismatch(message, len(mine))
    # The row's first letters tell where it was meant to begin, which is most often at the start.
    likeness = same[:, :30] @ 0.8 ** np.arange(min(30, len(mine)))
    likeness[0] += 1.5
    start = int(likeness.argmax())
    place = start + (wrong := int(same[start].argmin()))
    there = f"has {sequence[place]} {numbers[place]}" if place < len(sequence) else "ends"
    here = f"has {row.letters[wrong]} as its residue {wrong + 1}"
    raise Mismatch(f"row {row.name} {here}, where {owner} {there}", wrong)


def in_template(row: Row, choices: Sequence[Template]) -> tuple[Template, np.ndarray]:
    """The first chain that fits, and each letter's resolved residue. A row may hold the
    unresolved ones too, which get `GAP`."""
    errors = []
    for template in choices:
        readings = (template.sequence, np.arange(len(template))), template.in_full()
        for sequence, places in readings:
            resolved = np.full(len(sequence), GAP)
            resolved[places] = np.arange(len(template))
            numbers = ["(unresolved)" if i == GAP else template.numbers[i] for i in resolved]
            try:
                start = located(row, sequence, one_word(template.name), numbers)
                return template, resolved[start : start + len(row.letters)]
            except Mismatch as error:
                errors.append(error)
    raise max(errors, key=lambda error: error.matched)


def in_query(row: Row, query: Protein) -> np.ndarray:
    start = located(row, query.sequence, "the query", range(1, len(query) + 1))
    return start + np.arange(len(row.letters))


def fits(place: Callable[..., object], *arguments: Any) -> bool:
    try:
        place(*arguments)
    except Mismatch:
        return False
    return True


def with_query(rows: list[Row], query: Protein) -> list[tuple[Row, Row]]:
    """Each of the other rows, after the query's: PIR's `sequence`, the one that has its name, or
    one that has its letters."""
    if len(rows) > 2 and is_in_pairs([row.name for row in rows]):
        return list(zip(rows[::2], rows[1::2], strict=True))
    named = [row for row in rows if "sequence" in row.fields[:1]] or [
        row for row in rows if row.name == one_word(query.name)
    ]
    whole = [row for row in rows if row.letters == query.sequence and not row.file]
    fitting = (row for row in (*named, *whole, *rows[:2]) if fits(in_query, row, query))
    own = next(fitting, (*named, *rows)[0])
    return [(own, row) for row in rows if row is not own]


def chain_named(row: Row, stem: str) -> str | None:
    """What the row's name adds to the file's, which may be nothing; None if it is another name."""
    for name in (row.name, Path(row.file).name):
        for spelt in (one_word(stem), folder_names([stem])[0]):
            if found := re.fullmatch(
                rf"{re.escape(spelt)}(?:[_:.](\w{{1,4}})|([A-Z]))?", name, re.I
            ):
                return found[1] or found[2] or ""
    return None


def chains_for(row: Row, stem: str, read: Choices) -> list[Template]:
    """Those that the row names come first: copies of one protein may lack different residues."""
    named: list[Template] = []
    for chain in filter(None, (chain_named(row, stem), *row.fields[3:4])):
        with suppress(InputError):
            named += read(chain)
    return named + read(None)


def rows_for(
    rows: Sequence[Row], templates: Sequence[tuple[str, Choices]]
) -> Iterator[tuple[int, int]]:
    """Each template with its rows: those of its name, or else the first that fits it. A single
    template is offered the second row of the file before those."""
    added = [[chain_named(row, stem) for row in rows] for stem, _ in templates]
    # A row t_2 belongs to the file t_2, if there is one, and not to a chain of t.
    exact = {i for each in added for i, chain in enumerate(each) if chain == ""}
    named = [
        [i for i, chain in enumerate(each) if chain == "" or (chain and i not in exact)]
        for each in added
    ]
    free = sorted({*range(len(rows))}.difference(*named))
    for index, (own, (stem, read)) in enumerate(zip(named, templates, strict=True)):
        if len(templates) == 1:
            if not own or fits(in_template, rows[0], chains_for(rows[0], stem, read)):
                own = [i for i, row in enumerate(rows) if row.name == rows[0].name]
        elif not own:
            fitting = (i for i in free if fits(in_template, rows[i], read(None)))
            in_order = index if len(rows) == len(templates) and index in free else None
            if (found := next(fitting, in_order)) is None:
                raise InputError(f"no row has the name or the sequence of {stem}")
            own = [free.pop(free.index(found))]
        yield from ((index, i) for i in own)


def to_alignment(query: Protein, ours: Row, theirs: Row, choices: Sequence[Template]) -> Alignment:
    positions, (template, resolved) = in_query(ours, query), in_template(theirs, choices)
    columns, i, j = np.intersect1d(ours.columns, theirs.columns, return_indices=True)
    pairs = np.c_[positions[i], resolved[j]][(columns != GAP) & (resolved[j] != GAP)]
    if not len(pairs):
        raise InputError(f"row {theirs.name} matches no resolved residue to one of {ours.name}")
    certain = np.ones(len(pairs), np.float32)
    return Alignment(query, template, pairs, certain, TAKEN_AS_TRUE, len(pairs) / len(query))


def given_alignments(
    path: Path, rows: list[Row], query: Protein, templates: Sequence[tuple[str, Choices]]
) -> list[Alignment]:
    """In the order of the templates, each of which comes with its file's stem."""
    pairs, found = with_query(rows, query), []
    for _, read in templates:
        read(None)  # a structure's own fault is not to be told as the alignment's
    try:
        for index, place in rows_for([row for _, row in pairs], templates):
            ours, theirs = pairs[place]
            found.append(to_alignment(query, ours, theirs, chains_for(theirs, *templates[index])))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return found


def files_named(rows: Sequence[Row], path: Path) -> list[Path]:
    """Those of a PIR file's structures, which lie beside it, with any ending."""
    found = []
    for name in dict.fromkeys(row.file for row in rows if row.file):
        base = path.parent / name
        stems = (base.name.lower(), f"pdb{base.name.lower()}")
        beside = filter(is_structure_file, sorted(base.parent.glob("*")))
        named = (file for file in beside if without_gz(file).stem.lower() in stems)
        if (file := base if base.is_file() else next(named, None)) is None:
            raise InputError(f"{path}: no structure {name} lies beside it; name the template")
        found.append(file)
    if not found:
        raise InputError(f"{path}: names no structure's file, as PIR can; name the templates")
    return found
