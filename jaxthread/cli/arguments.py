"""The arguments that several commands take, and the checks on them."""

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from jaxthread.aligners.loading import METHODS
from jaxthread.io.formats import formatted, write_alignments
from jaxthread.io.sources import as_queries, with_distances
from jaxthread.io.text import write_text
from jaxthread.report.terminal import show
from jaxthread.values.alignment import Alignment
from jaxthread.values.errors import InputError
from jaxthread.values.proteins import Protein

log = logging.getLogger(__name__)

Query = Annotated[
    str, typer.Argument(help="A sequence, a FASTA file of one or more, an MSA or a profile.")
]
Output = Annotated[Path | None, typer.Option("-o", "--output", help="A file, in place of stdout.")]
Method = Annotated[
    str | None, typer.Option(help=f"{', '.join(METHODS)}. The first is the default.")
]
Weights = Annotated[Path | None, typer.Option(help="A folder of weights, in place of the shipped.")]
Language = Annotated[
    Path | None, typer.Option(help="A folder with ESM-2's config.json and model.safetensors.")
]
Distances = Annotated[
    Path | None,
    typer.Option(help="The query's own: a trRosetta npz, a CASP RR file or a predicted structure."),
]
Seed = Annotated[int, typer.Option(min=0, help="For the model's starting points.")]


@contextmanager
def usable_queries(source: str, distances: Path | None = None) -> Iterator[list[Protein]]:
    """Bad records are named at once, and fail the command only after the others are done."""
    errors: list[InputError] = []
    queries = as_queries(source, errors.append)
    for error in errors:
        log.error("%s", error)
    if not queries:
        raise typer.Exit(1)
    if distances and len(queries) > 1:
        raise InputError(
            f"{distances}: distances belong to one query, and there are {len(queries)}"
        )
    yield [with_distances(query, distances) for query in queries]
    if errors:
        raise typer.Exit(1)


def check_output(output: Path | None, *inputs: str | Path | None) -> None:
    if output is None:
        return
    if output.is_dir():
        raise InputError(f"{output}: is a folder; -o needs a file's name here")
    if output.resolve() in [Path(s).resolve() for s in inputs if s and len(str(s)) < 256]:
        raise InputError(f"{output}: is also an input, and would be overwritten")


def emit(text: str, output: Path | None) -> None:
    if output is None:
        sys.stdout.write(text)
    else:
        write_text(output, text)


def emit_alignments(alignments: Sequence[Alignment], style: str, output: Path | None) -> None:
    if output is not None:
        write_alignments(output, alignments, style)
    elif style == "text" and sys.stdout.isatty():
        show(alignments, Console())
    else:
        sys.stdout.write(formatted(alignments, style))
        if style == "pir":
            log.info("with -o, coordinate files that match this alignment are written beside it")
