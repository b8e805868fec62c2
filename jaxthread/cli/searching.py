"""The commands that find the templates."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from jaxthread.aligners.pairing import LIKELY
from jaxthread.api import search_proteins
from jaxthread.cli.arguments import (
    Distances,
    IsProtein,
    Language,
    MaskPlddt,
    Method,
    Offline,
    Output,
    Query,
    Seed,
    Weights,
    check_folder,
    checked_inputs,
    emit_alignments,
    query_source,
    usable_queries,
)
from jaxthread.cli.jobs import NOTHING_FITS, Job, digest_of_run, how_made, write_index
from jaxthread.io.alignments import one_word
from jaxthread.io.collections import database_files
from jaxthread.io.formats import Format, check_format, style_of
from jaxthread.io.hhr import read_hhr
from jaxthread.io.hits import as_table
from jaxthread.io.locations import is_offline
from jaxthread.io.results import result_folders
from jaxthread.io.sources import as_query, with_distances
from jaxthread.io.text import STANDARD_STREAM, check_writable, write_text
from jaxthread.library.completion import completed_hits
from jaxthread.library.indexing import Shard, templates_at
from jaxthread.library.named import named_templates
from jaxthread.library.public import DEFAULT, locate
from jaxthread.library.ranking import SHORTLIST
from jaxthread.library.selection import Selection
from jaxthread.runtime.progress import tracked
from jaxthread.values.alignment import Alignment
from jaxthread.values.errors import InputError

log = logging.getLogger(__name__)

ALL_LEFT_OUT = "every template is above --max-identity"

Templates = Annotated[
    Path,
    typer.Argument(
        help="A name from `download`, a library, a folder or a tar archive of structures, "
        "or a Foldseek or Foldcomp database."
    ),
]
Exclude = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME", help="Leave out a template or an entry; * is any text. Repeatable."
    ),
]
MaxIdentity = Annotated[
    float, typer.Option(help="Leave out hits of higher identity: 0.3 is 30%.", show_default=False)
]
KeepCopies = Annotated[
    bool, typer.Option("--keep-copies", help="Give near copies their own rows, as --top 0 does.")
]
Top = Annotated[int, typer.Option(min=0, help="How many hits to keep for each query; 0 for all.")]
Shortlist = Annotated[
    int, typer.Option(min=0, help="How many templates get the whole aligner; 0 for all.")
]
Part = Annotated[str, typer.Option(metavar="I/N", help="Only the Ith of N blocks of the queries.")]


def style_of_hits(output: Path) -> str:
    """The table, unless the name's ending is one that only alignments have."""
    style = style_of(output) or "text"
    return "tsv" if style in ("text", "residues") else style


def on_traces(job: Job) -> Job:
    """The same job, done without some full entries. A run that can fetch them does it again."""
    return job._replace(run=f"{job.run} on traces")


def thread(
    query: Query,
    output: Annotated[Path, typer.Option("-o", "--output", help="The folder for the results.")],
    templates: Templates = Path(DEFAULT),
    top: Top = 100,
    shortlist: Shortlist = SHORTLIST,
    exclude: Exclude = None,
    max_identity: MaxIdentity = 1.0,
    keep_copies: KeepCopies = False,
    offline: Offline = False,
    shard: Part = "1/1",
    distances: Distances = None,
    is_protein: IsProtein = False,
    mask_plddt: MaskPlddt = None,
    seed: Seed = 0,
    method: Method = None,
    weights: Weights = None,
    language_model: Language = None,
) -> None:
    """Rank the templates, and write OUTPUT/<query id>/ with hits, a model and a report."""
    part, selection = Shard.parse(shard), Selection(exclude or (), max_identity, keep_copies)
    check_folder(output)
    templates = locate(templates)
    inputs = checked_inputs(None, query, templates, distances)
    with (
        usable_queries(query, distances, is_protein) as queries,
        templates_at(templates, mask_plddt) as library,
    ):
        output.mkdir(parents=True, exist_ok=True)
        settings = {"method": method, "weights": weights, "language_model": language_model}
        run = digest_of_run(
            library, weights, language_model, top, shortlist, seed, method, mask_plddt, selection
        )
        options: dict[str, object] = {
            **{"method": method, "top": top, "shortlist": shortlist, "seed": seed},
            **{"exclude": exclude, "max_identity": max_identity, "keep_copies": keep_copies},
            **{"mask_plddt": mask_plddt, "no_mask_plddt": mask_plddt is False},
            "distances": distances,
        }
        made = how_made(library, templates, weights, language_model, options)
        folders = result_folders(output, queries)
        jobs = part.block([Job(*both, run, made) for both in zip(queries, folders, strict=True)])
        waiting = [job for job in jobs if not job.is_done()]
        waiting = [job for job in waiting if not (is_offline() and on_traces(job).is_done())]
        if done := len(jobs) - len(waiting):
            log.info("%d of %d queries were done already, with these settings", done, len(jobs))
        rankings = search_proteins(
            [job.query for job in waiting], library, top, shortlist, settings, (), selection
        )
        failed = False
        for job, hits in tracked(zip(waiting, rankings, strict=True), len(waiting), "Threading"):
            try:
                if not hits:
                    raise InputError(ALL_LEFT_OUT)
                hits, in_full = completed_hits(hits, mask_plddt)
                (job if in_full else on_traces(job)).write(hits, seed, inputs)
            except (InputError, OSError) as error:
                log.error("%s: %s", one_word(job.query.name), error)
                failed = True
        write_index(output, queries, inputs)
        if failed:
            raise typer.Exit(1)


def search(
    query: Query,
    templates: Templates = Path(DEFAULT),
    output: Output = STANDARD_STREAM,
    top: Top = 100,
    shortlist: Shortlist = SHORTLIST,
    exclude: Exclude = None,
    max_identity: MaxIdentity = 1.0,
    keep_copies: KeepCopies = False,
    offline: Offline = False,
    shard: Part = "1/1",
    distances: Distances = None,
    is_protein: IsProtein = False,
    mask_plddt: MaskPlddt = None,
    method: Method = None,
    weights: Weights = None,
    language_model: Language = None,
) -> None:
    """Rank the templates, as a table with the best first."""
    check_writable(output)
    templates, selection = locate(templates), Selection(exclude or (), max_identity, keep_copies)
    others = distances, weights, language_model, *database_files(templates)
    inputs = checked_inputs(output, query, templates, *others)
    part, style = Shard.parse(shard), style_of_hits(output)
    rows, alignments = [as_table([])], list[Alignment]()
    with (
        usable_queries(query, distances, is_protein) as queries,
        templates_at(templates, mask_plddt) as library,
    ):
        settings = {"method": method, "weights": weights, "language_model": language_model}
        chosen = part.block(queries)
        if style != "tsv":
            check_format(style, len(chosen))
        rankings = search_proteins(chosen, library, top, shortlist, settings, (), selection)
        for one, hits in tracked(zip(chosen, rankings, strict=True), len(chosen), "Searching"):
            if not hits or hits[0].probability < LIKELY:
                log.warning("%s: %s", one_word(one.name), NOTHING_FITS if hits else ALL_LEFT_OUT)
            if style == "tsv":
                rows.append(as_table(hits).partition("\n")[2])
            else:
                alignments += [hit.alignment for hit in hits]
        if style == "tsv":
            write_text(output, "".join(rows))
        elif alignments:
            emit_alignments(alignments, style, output, inputs)


def realign(
    query: Annotated[
        str, typer.Argument(help="One protein: a sequence, FASTA, an MSA or a profile.")
    ],
    hits: Annotated[Path, typer.Argument(help="An .hhr file from HHsearch, HHblits or HHpred.")],
    folder: Annotated[
        Path, typer.Argument(help="The hits' structures, by id or PDB entry; as for `search`.")
    ],
    output: Output = STANDARD_STREAM,
    style: Annotated[
        Literal["tsv", Format] | None,
        typer.Option("--format", help="The default is by -o's ending, or tsv."),
    ] = None,
    top: Top = 0,
    offline: Offline = False,
    distances: Distances = None,
    is_protein: IsProtein = False,
    mask_plddt: MaskPlddt = None,
    method: Method = None,
    weights: Weights = None,
    language_model: Language = None,
) -> None:
    """Align the query again to another program's hits, and rank them."""
    others = distances, weights, language_model, *database_files(folder := locate(folder))
    inputs = checked_inputs(output, query, hits, folder, *others)
    protein, report = (
        with_distances(as_query(query_source(query), is_protein), distances),
        read_hhr(hits),
    )
    if report.length != len(protein):
        log.warning(
            "%s: its query had %d residues, and %s has %d",
            hits,
            report.length,
            one_word(protein.name),
            len(protein),
        )
    with named_templates(folder, report.names, mask_plddt) as library:
        settings = {"method": method, "weights": weights, "language_model": language_model}
        every = Selection(keep_copies=True)
        (found,) = search_proteins([protein], library, top, 0, settings, (), every)
        scale = max(1, report.searched / len(library.entries()))
    found = [replace(hit, evalue=hit.evalue * scale) for hit in found]
    if (form := style or style_of_hits(output)) == "tsv":
        write_text(output, as_table(found))
    else:
        emit_alignments([hit.alignment for hit in found], form, output, inputs)
