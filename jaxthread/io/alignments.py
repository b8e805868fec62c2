"""Alignments as text, aligned FASTA, a3m, JSON or a table of residues."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxthread.io.tsv import format_tsv
from jaxthread.values.alignment import GAP, Alignment

LINE = 60
MARGIN = 17
"""The width of what comes before a row's letters."""
SUMMARY = (
    *("query", "template", "probability", "expected_tm", "score", "identity", "aligned"),
    *("query_start", "query_end", "template_start", "template_end", "template_chain"),
)
RESIDUE_COLUMNS = (
    *("query", "template", "query_position", "query_residue", "template_residue"),
    *("template_resolved", "template_seqres", "template_author", "confidence"),
)


def one_word(name: str) -> str:
    return "".join(c if c.isprintable() and not c.isspace() else "_" for c in name)


def summary(alignment: Alignment) -> dict[str, Any]:
    """`SUMMARY`. Query positions count from 1; the template's are the author's numbers."""
    template = alignment.template
    spans: list[Any] = [None] * 4
    if len(alignment.pairs):
        (first, start), (last, end) = alignment.pairs[[0, -1]].tolist()
        spans = [first + 1, last + 1, template.numbers[start], template.numbers[end]]
    names = one_word(alignment.query.name), one_word(template.name)
    measures = alignment.probability, alignment.expected_tm, alignment.score, alignment.identity
    values = (
        *names,
        *(round(m, 4) for m in measures),
        len(alignment.pairs),
        *spans,
        template.chain,
    )
    return dict(zip(SUMMARY, values, strict=True))


class Row(NamedTuple):
    label: str
    first: str
    letters: str
    last: str


class Block(NamedTuple):
    """One line's worth of columns."""

    rows: list[Row]
    columns: np.ndarray
    confidence: np.ndarray
    """NaN opposite a gap."""


def by_column(alignment: Alignment) -> tuple[np.ndarray, np.ndarray]:
    columns = alignment.columns()
    confidence = np.full(len(columns), np.nan)
    confidence[(columns != GAP).all(1)] = alignment.confidence
    return columns, confidence


def blocks(alignment: Alignment) -> Iterator[Block]:
    """From the first match to the last."""
    (columns, confidence), letters = by_column(alignment), alignment.rows()
    numbers = [str(i + 1) for i in range(len(alignment.query))], alignment.template.numbers
    matched = np.flatnonzero(np.isfinite(confidence)).tolist()
    for start in range(min(matched, default=0), stop := max(matched, default=-1) + 1, LINE):
        span, rows = slice(start, min(start + LINE, stop)), []
        for side, label in enumerate(("query", "template")):
            shown = [numbers[side][i] for i in columns[span, side] if i != GAP] or [""]
            rows.append(Row(label, shown[0], letters[side][span], shown[-1]))
        yield Block(rows, columns[span], confidence[span])


def heading(alignment: Alignment) -> str:
    line = (
        "{query} against {template}: probability {probability:.3f}, expected TM-score "
        "{expected_tm:.2f}, {aligned} pairs, {identity:.0%} identical"
    )
    notes = alignment.template.note, alignment.template.masking_note()
    return "\n".join(filter(None, [line.format(**summary(alignment)), *notes]))


def lines_of(block: Block) -> list[str]:
    digits = "".join(" " if np.isnan(c) else str(min(9, int(10 * c))) for c in block.confidence)
    lines = [f"{row.label:<10} {row.first:>5} {row.letters} {row.last}" for row in block.rows]
    return [line.rstrip() for line in (*lines, f"{'confidence':<{MARGIN}}{digits}")]


def as_text(alignments: Sequence[Alignment]) -> str:
    parts = (
        part
        for a in alignments
        for part in (heading(a), *("\n".join(lines_of(b)) for b in blocks(a)))
    )
    return "\n\n".join(parts) + "\n"


def a3m_parts(alignment: Alignment) -> list[tuple[str, str]]:
    """For each query residue, and for the end: the template's letters before it, and its own."""
    parts, inserted = [], ""
    for query_letter, template_letter in zip(*alignment.rows(), strict=True):
        if query_letter == "-":
            inserted += template_letter
        else:
            parts.append((inserted, template_letter))
            inserted = ""
    return [*parts, (inserted, "")]


def as_a3m(alignments: Sequence[Alignment]) -> str:
    """One query, then its templates."""
    query = alignments[0].query
    rows = [(query.name, query.sequence)]
    for alignment in alignments:
        rows.append(
            (
                alignment.template.name,
                "".join(before.lower() + own for before, own in a3m_parts(alignment)),
            )
        )
    return "".join(f">{one_word(name)}\n{row}\n" for name, row in rows)


def stacked_rows(alignments: Sequence[Alignment]) -> list[str]:
    """One query's row, then its templates'. No two templates' insertions share a column."""
    own = [("", letter) for letter in (*alignments[0].query.sequence, "")]
    rows = [""] * (len(alignments) + 1)
    for place in zip(own, *map(a3m_parts, alignments), strict=True):
        for i, (_, letter) in enumerate(place):
            rows[i] += (
                "".join(
                    before if k == i else "-" * len(before) for k, (before, _) in enumerate(place)
                )
                + letter
            )
    return rows


def as_residues(alignments: Sequence[Alignment]) -> str:
    """A row for each column. Every position counts from 1, but for the author's own numbers."""

    def rows(alignment: Alignment) -> Iterator[list[object]]:
        query, template = alignment.query, alignment.template
        places = template.in_full()[1]
        for (i, j), confidence in zip(*by_column(alignment), strict=True):
            yield [
                one_word(query.name),
                one_word(template.name),
                *(("", "") if i == GAP else (i + 1, query.sequence[i])),
                *(
                    ("",) * 4
                    if j == GAP
                    else (template.sequence[j], j + 1, places[j] + 1, template.numbers[j])
                ),
                "" if np.isnan(confidence) else round(confidence, 4),
            ]

    return format_tsv(RESIDUE_COLUMNS, (row for alignment in alignments for row in rows(alignment)))


def as_fasta(alignments: Sequence[Alignment]) -> str:
    return "".join(
        f">{one_word(protein.name)}\n{row}\n"
        for alignment in alignments
        for protein, row in zip(
            (alignment.query, alignment.template), alignment.rows(), strict=True
        )
    )


def as_json(alignments: Sequence[Alignment]) -> str:
    """One object a line."""

    def fields(alignment: Alignment) -> dict[str, Any]:
        rows = dict(zip(("query_row", "template_row"), alignment.rows(), strict=True))
        pairs = {
            "pairs": alignment.pairs.tolist(),
            "confidence": alignment.confidence.round(4).tolist(),
        }
        notes = {"note": alignment.template.note, "masked": alignment.template.masked()}
        return {**summary(alignment), **rows, **pairs, **notes}

    return "".join(json.dumps(fields(alignment)) + "\n" for alignment in alignments)
