"""Alignments as text, aligned FASTA or JSON."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxthread.alignment import GAP, Alignment

LINE = 60
SUMMARY = (
    *("query", "template", "probability", "expected_tm", "score", "identity", "aligned"),
    *("query_start", "query_end", "template_start", "template_end", "template_chain"),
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


def text_block(alignment: Alignment) -> str:
    columns, rows = alignment.columns(), alignment.rows()
    matched = (columns != GAP).all(1)
    digits = np.full(len(columns), " ")
    digits[matched] = (alignment.confidence * 10).astype(int).clip(max=9).astype(str)
    numbers = [str(i + 1) for i in range(len(alignment.query))], alignment.template.numbers
    lines = [
        "{query} against {template}: probability {probability:.3f}, expected TM-score "
        "{expected_tm:.2f}, {aligned} pairs, {identity:.0%} identical".format(**summary(alignment))
    ]
    first, last = np.flatnonzero(matched)[[0, -1]] if matched.any() else (0, -1)
    for start in range(first, last + 1, LINE):
        span = slice(start, min(start + LINE, last + 1))
        lines.append("")
        for side, label in enumerate(("query", "template")):
            shown = [numbers[side][i] for i in columns[span, side] if i != GAP] or [""]
            lines.append(f"{label:<10} {shown[0]:>5} {rows[side][span]} {shown[-1]}".rstrip())
        lines.append(f"{'confidence':<16} {''.join(digits[span])}".rstrip())
    return "\n".join(lines) + "\n"


def as_text(alignments: Sequence[Alignment]) -> str:
    return "\n".join(map(text_block, alignments))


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
        return {**summary(alignment), **rows, **pairs}

    return "".join(json.dumps(fields(alignment)) + "\n" for alignment in alignments)


FORMATS: dict[str, Callable[[Sequence[Alignment]], str]] = {
    "text": as_text,
    "fasta": as_fasta,
    "json": as_json,
}
