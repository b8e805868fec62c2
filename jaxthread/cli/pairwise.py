"""The commands for templates that the user has chosen."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from jaxthread.aligners.decoding import Decoder, Decoding, Ends
from jaxthread.aligners.pairing import align_to_best, further_hits
from jaxthread.api import build_model, read_alignments, ready_aligner, say_masked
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
from jaxthread.io.alignments import one_word
from jaxthread.io.companions import carried_summary
from jaxthread.io.coordinates import check_model_path
from jaxthread.io.formats import (
    Format,
    check_format,
    style_of,
    write_beside,
    write_model,
    write_pae,
)
from jaxthread.io.handoff import write_handoff
from jaxthread.io.overwriting import check_not_input
from jaxthread.io.residues import one_line
from jaxthread.io.sources import as_choices, as_query, only, with_distances
from jaxthread.io.text import STANDARD_STREAM, is_stream
from jaxthread.runtime.files import real
from jaxthread.values.alignment import Alignment
from jaxthread.values.errors import InputError
from jaxthread.values.model import Model
from jaxthread.values.proteins import Protein, Template

log = logging.getLogger(__name__)

Chain = Annotated[str | None, typer.Option(help="The default is the one that fits best.")]
Residues = Annotated[
    str | None,
    typer.Option(metavar="FIRST-LAST", help="Part of the chain, by the author's numbers."),
]
Anchors = Annotated[
    list[str] | None,
    typer.Option(
        "--anchor",
        metavar="Q:T",
        help="Match query position Q, from 1, to the template's residue numbered T. Repeatable.",
    ),
]


def parse_anchor(text: str, query: Protein, choices: list[Template]) -> tuple[int, int]:
    position, _, number = (part.strip() for part in text.partition(":"))
    if not position.isdecimal() or not 1 <= int(position) <= len(query):
        raise InputError(
            f"--anchor {text}: Q:T needs a position in {query.name}, 1 to {len(query)}"
        )
    return int(position) - 1, only(choices, "--anchor").index_of(number)


def align(
    query: Query,
    template: Annotated[
        Path, typer.Argument(help="A PDB or mmCIF file, or pdb:5MDH_A or afdb:P00750.")
    ],
    output: Output = STANDARD_STREAM,
    style: Annotated[
        Format | None, typer.Option("--format", help="The default is by -o's ending, or text.")
    ] = None,
    chain: Chain = None,
    residues: Residues = None,
    template_profile: Annotated[
        Path | None, typer.Option(help="An MSA or a profile of it.")
    ] = None,
    decoder: Annotated[
        Decoder | None, typer.Option(help="The default is maxacc, but for knn.")
    ] = None,
    cut: Annotated[float, typer.Option(help="Leave out pairs of lower confidence.")] = 0.0,
    ends: Ends = "local",
    anchors: Anchors = None,
    repeats: Annotated[
        int, typer.Option(min=1, help="Up to so many hits, in other registers.")
    ] = 1,
    distances: Distances = None,
    is_protein: IsProtein = False,
    mask_plddt: MaskPlddt = None,
    offline: Offline = False,
    method: Method = None,
    weights: Weights = None,
    language_model: Language = None,
) -> None:
    """Align each query to one template."""
    sources = query, template, distances, template_profile, weights, language_model
    inputs, form = checked_inputs(output, *sources), style or style_of(output) or "text"
    with usable_queries(query, distances, is_protein) as queries:
        check_format(form, len(queries))
        choices = as_choices(template, chain, residues, template_profile, mask_plddt)
        shortest = min(queries, key=len)
        known = [parse_anchor(text, shortest, choices) for text in anchors or ()]
        decoding = Decoding(decoder, cut, ends, known)
        aligner = ready_aligner(method=method, weights=weights, language_model=language_model)
        firsts = align_to_best(aligner, queries, [choices] * len(queries), decoding)
        found = [hit for first in firsts for hit in further_hits(aligner, first, repeats, decoding)]
        if (form, output) != ("text", STANDARD_STREAM):  # whose heading says so
            say_masked(found)
        emit_alignments(found, form, output, inputs)


def say_left_out(built: Model) -> None:
    labels: dict[tuple[str, str], list[str]] = defaultdict(list)
    for one in built.left_out:
        labels[one_word(one.template), one.reason].append(one_line(one.label))
    for (template, reason), some in labels.items():
        log.info("%s: %s left out: %s", template, ", ".join(some), reason)


def model(
    query: Annotated[str, typer.Argument(help="A FASTA file of one protein, or a sequence.")],
    output: Annotated[
        Path, typer.Option("-o", "--output", help="A .pdb or .cif file; - is stdout.")
    ],
    templates: Annotated[
        list[Path] | None,
        typer.Argument(
            help="Files, or entries such as pdb:5MDH_A. A PIR alignment may name its own."
        ),
    ] = None,
    alignment: Annotated[
        Path | None, typer.Option(help="Your own, to be followed: FASTA, a3m, PIR or Clustal.")
    ] = None,
    chain: Chain = None,
    residues: Residues = None,
    anchors: Anchors = None,
    distances: Distances = None,
    is_protein: IsProtein = False,
    mask_plddt: MaskPlddt = None,
    seed: Seed = 0,
    pae: Annotated[
        Path | None, typer.Option(help="A JSON file for the predicted aligned error.")
    ] = None,
    replacement: Annotated[
        Path | None, typer.Option(help="A .pdb or .cif file for molecular replacement.")
    ] = None,
    handoff: Annotated[
        Path | None, typer.Option(help="A folder for other programs' inputs.")
    ] = None,
    offline: Offline = False,
    method: Method = None,
    weights: Weights = None,
    language_model: Language = None,
) -> None:
    """Build a model on the templates. Their ligands and assembly go in files beside it."""
    templates, outputs = templates or [], [path for path in (output, pae, replacement) if path]
    for path in filter(None, (output, replacement)):
        check_model_path(path)
    check_folder(handoff)
    if len({*map(real, outputs)}) < len(outputs):
        raise InputError("-o, --pae and --replacement each need a file of their own")
    for path in outputs:
        inputs = checked_inputs(
            path, query, alignment, distances, *templates, weights, language_model
        )
    if not (templates or alignment):
        raise InputError("name a template, or have `jaxthread thread` find some")
    if (anchors or residues) and len(templates) > 1:
        raise InputError("--anchor and --residues count along one template, and there are several")
    if alignment and (anchors or mask_plddt):
        raise InputError("--alignment is followed as it is, so takes no --anchor or --mask-plddt")
    protein = with_distances(as_query(query_source(query), is_protein), distances)
    found: Sequence[Alignment]
    if alignment:
        found = read_alignments(
            alignment,
            protein,
            *templates,
            chain=chain,
            residues=residues,
            weights=weights,
            language_model=language_model,
        )
    else:
        structures = [as_choices(one, chain, residues, None, mask_plddt) for one in templates]
        known = [parse_anchor(text, protein, structures[0]) for text in anchors or ()]
        aligner = ready_aligner(method=method, weights=weights, language_model=language_model)
        found = align_to_best(
            aligner, [protein] * len(structures), structures, Decoding(anchors=known)
        )
    built = build_model(found, seed=seed)
    say_masked(built.alignments)
    say_left_out(built)
    inputs += built.inputs
    check_not_input(output, inputs)
    beside = [] if is_stream(output) else write_beside(output, built, inputs)
    write_model(output, built, inputs)
    if handoff:
        write_handoff(handoff, built, inputs)
    best = max(one.probability for one in built.alignments)
    log.info(
        "%s: predicted lDDT %.2f%s",
        *(output, built.confidence.mean()),
        ", if the alignment is right" if alignment else f", template probability {best:.2f}",
    )
    if beside:
        log.info("%s: the model%s", " and ".join(map(str, beside)), carried_summary(built))
    elif summary := carried_summary(built):
        log.info("-o FILE also writes the model%s", summary)
    if pae:
        write_pae(pae, built, inputs)
    if replacement:
        write_model(replacement, built, inputs, "replacement")
