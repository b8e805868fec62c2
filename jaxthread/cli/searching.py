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
from jaxthread.cli.jobs import NOTHING_FITS, Job, digest_of_run
from jaxthread.io.alignments import one_word
from jaxthread.io.formats import Format, check_format, style_of
from jaxthread.io.hhr import read_hhr
from jaxthread.io.hits import as_table
from jaxthread.io.results import result_folders
from jaxthread.io.sources import as_query, with_distances
from jaxthread.io.text import STANDARD_STREAM, write_text
from jaxthread.library.indexing import Shard, templates_at
from jaxthread.library.named import named_templates
from jaxthread.library.ranking import SHORTLIST
from jaxthread.runtime.progress import tracked
from jaxthread.values.alignment import Alignment
from jaxthread.values.errors import InputError

log = logging.getLogger(__name__)

Templates = Annotated[Path, typer.Argument(help="A library, or a folder of PDB or mmCIF files.")]
Top = Annotated[int, typer.Option(min=0, help="How many hits to keep for each query; 0 for all.")]
Shortlist = Annotated[
    int, typer.Option(min=0, help="How many templates get the whole aligner; 0 for all.")
]
Part = Annotated[str, typer.Option(metavar="I/N", help="Only the Ith of N blocks of the queries.")]


def style_of_hits(output: Path) -> str:
    """The table, unless the name's ending is one that only alignments have."""
    style = style_of(output) or "text"
    return "tsv" if style in ("text", "residues") else style


def thread(
    query: Query,
    templates: Templates,
    output: Annotated[Path, typer.Option("-o", "--output", help="The folder for the results.")],
    top: Top = 100,
    shortlist: Shortlist = SHORTLIST,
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
    part = Shard.parse(shard)
    check_folder(output)
    inputs = checked_inputs(None, query, templates, distances)
    with (
        usable_queries(query, distances, is_protein) as queries,
        templates_at(templates, mask_plddt) as library,
    ):
        output.mkdir(parents=True, exist_ok=True)
        settings = {"method": method, "weights": weights, "language_model": language_model}
        run = digest_of_run(
            library, weights, language_model, top, shortlist, seed, method, mask_plddt
        )
        folders = result_folders(output, queries)
        jobs = part.block([Job(*both, run) for both in zip(queries, folders, strict=True)])
        waiting = [job for job in jobs if not job.is_done()]
        if done := len(jobs) - len(waiting):
            log.info("%d of %d queries were done already, with these settings", done, len(jobs))
        rankings = search_proteins(
            [job.query for job in waiting], library, top, shortlist, settings
        )
        failed = False
        for job, hits in tracked(zip(waiting, rankings, strict=True), len(waiting), "Threading"):
            try:
                job.write(hits, seed, inputs)
            except (InputError, OSError) as error:
                log.error("%s: %s", one_word(job.query.name), error)
                failed = True
        if failed:
            raise typer.Exit(1)


def search(
    query: Query,
    templates: Templates,
    output: Output = STANDARD_STREAM,
    top: Top = 100,
    shortlist: Shortlist = SHORTLIST,
    shard: Part = "1/1",
    distances: Distances = None,
    is_protein: IsProtein = False,
    mask_plddt: MaskPlddt = None,
    method: Method = None,
    weights: Weights = None,
    language_model: Language = None,
) -> None:
    """Rank the templates, as a table with the best first."""
    inputs = checked_inputs(output, query, templates, distances, weights, language_model)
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
        rankings = search_proteins(chosen, library, top, shortlist, settings)
        for hits in tracked(rankings, len(chosen), "Searching"):
            if hits[0].probability < LIKELY:
                log.warning("%s: %s", one_word(hits[0].alignment.query.name), NOTHING_FITS)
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
        Path, typer.Argument(help="The hits' structures, named by id or by PDB entry.")
    ],
    output: Output = STANDARD_STREAM,
    style: Annotated[
        Literal["tsv", Format] | None,
        typer.Option("--format", help="The default is by -o's ending, or tsv."),
    ] = None,
    top: Top = 0,
    distances: Distances = None,
    is_protein: IsProtein = False,
    mask_plddt: MaskPlddt = None,
    method: Method = None,
    weights: Weights = None,
    language_model: Language = None,
) -> None:
    """Align the query again to another program's hits, and rank them."""
    inputs = checked_inputs(output, query, hits, folder, distances, weights, language_model)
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
        (found,) = search_proteins([protein], library, top, 0, settings)
        scale = max(1, report.searched / len(library.entries()))
    found = [replace(hit, evalue=hit.evalue * scale) for hit in found]
    if (form := style or style_of_hits(output)) == "tsv":
        write_text(output, as_table(found))
    else:
        emit_alignments([hit.alignment for hit in found], form, output, inputs)
