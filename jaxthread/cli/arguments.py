"""The arguments that several commands take, and the checks on them."""

import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from jaxthread.aligners.loading import METHODS
from jaxthread.io.formats import write_alignments
from jaxthread.io.locations import OFFLINE, SHIPPED, is_offline
from jaxthread.io.overwriting import Inputs, check_not_input, inputs_among
from jaxthread.io.sources import as_queries, with_distances
from jaxthread.io.text import STANDARD_STREAM, check_writable, is_stream, read_text
from jaxthread.report.terminal import show
from jaxthread.values.alignment import Alignment
from jaxthread.values.errors import InputError
from jaxthread.values.proteins import Protein

log = logging.getLogger(__name__)

Query = Annotated[
    str,
    typer.Argument(
        help="A sequence, a FASTA file of one or more, an MSA or a profile; - is stdin."
    ),
]
Output = Annotated[
    Path,
    typer.Option("-o", "--output", help="A file, whose ending sets the format; - is stdout."),
]
Method = Annotated[
    str | None, typer.Option(help=f"{', '.join(METHODS)}. The first is the default.")
]
Weights = Annotated[Path | None, typer.Option(help="A folder of weights, in place of the shipped.")]
Language = Annotated[
    Path | None, typer.Option(help="A folder with ESM-2's config.json and model.safetensors.")
]
Distances = Annotated[
    Path | None,
    typer.Option(help="The query's own: an npz of distances, a CASP RR file or a structure."),
]
IsProtein = Annotated[
    bool, typer.Option("--protein", help="Take a query for a protein though it looks like DNA.")
]
MaskPlddt = Annotated[
    bool | None,
    typer.Option(
        "--mask-plddt/--no-mask-plddt",
        help="Leave out residues whose B-factor, as pLDDT, is under 50. "
        "The default does so in predictors' files.",
    ),
]
Seed = Annotated[int, typer.Option(min=0, help="For the model's starting points.")]


def go_offline(context: typer.Context, offline: bool) -> bool:
    if offline and not is_offline():
        os.environ[OFFLINE] = "1"
        context.call_on_close(lambda: os.environ.pop(OFFLINE))
    return offline


Offline = Annotated[
    bool,
    typer.Option("--offline", callback=go_offline, help="Fetch nothing, and use what is stored."),
]


def query_source(argument: str) -> str:
    """The line end keeps what is piped in from being taken for a file's name."""
    return (
        read_text(STANDARD_STREAM, nulls=True) + "\n"
        if argument == str(STANDARD_STREAM)
        else argument
    )


@contextmanager
def usable_queries(
    source: str, distances: Path | None = None, is_protein: bool = False
) -> Iterator[list[Protein]]:
    """Bad records are named at once, and fail the command only after the others are done."""
    errors: list[InputError] = []
    queries = as_queries(query_source(source), errors.append, is_protein)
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


def checked_inputs(output: Path | None, *sources: str | Path | None) -> Inputs:
    """The command's files, once it is clear that `output` can be written and is none of them."""
    if sum(str(source) == str(STANDARD_STREAM) for source in sources) > 1:
        raise InputError("only one input can be -, which is standard input")
    inputs = inputs_among(*sources, SHIPPED)
    if output is not None:
        check_writable(output)
        check_not_input(output, inputs)
    return inputs


def check_folder(output: Path | None) -> None:
    if output and (is_stream(output) or (output.exists() and not output.is_dir())):
        raise InputError(f"{output}: a folder is needed here, not a file or a stream")


def emit_alignments(
    alignments: Sequence[Alignment], style: str, output: Path, inputs: Inputs
) -> None:
    if output == STANDARD_STREAM and style == "text" and sys.stdout.isatty():
        show(alignments, Console())
        return
    write_alignments(output, alignments, style, inputs)
    if style == "pir" and is_stream(output):
        log.info("with -o FILE, coordinate files that match this alignment are written beside it")
