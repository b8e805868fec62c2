"""The `jaxthread` command."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import typer

from jaxthread import console
from jaxthread.aligners import DEFAULT_METHOD, align_proteins, load_aligner
from jaxthread.errors import InputError
from jaxthread.io.alignments import FORMATS, as_fasta, as_table, as_text, one_word
from jaxthread.io.results import folder_names
from jaxthread.io.sources import as_queries, as_template, read_templates
from jaxthread.io.text import write_text
from jaxthread.modelling.model import build_model
from jaxthread.proteins import Protein
from jaxthread.search.ranking import rank

app = console.new_app("Protein threading: rank templates, align to them and build a model.")
log = logging.getLogger(__name__)

Query = Annotated[str, typer.Argument(help="A FASTA file of one or more proteins, or a sequence.")]
Templates = Annotated[Path, typer.Argument(help="A folder of PDB or mmCIF files, gzipped or not.")]
Output = Annotated[Path | None, typer.Option("-o", "--output", help="A file, in place of stdout.")]
Top = Annotated[int, typer.Option(min=0, help="How many hits to keep for each query; 0 for all.")]
Method = Annotated[str, typer.Option(help="The aligner.")]
Weights = Annotated[Path | None, typer.Option(help="A folder of weights, in place of the shipped.")]
Language = Annotated[
    Path | None, typer.Option(help="A folder with ESM-2's config.json and model.safetensors.")
]


@contextmanager
def usable_queries(source: str) -> Iterator[list[Protein]]:
    """Bad records are named at once, and fail the command only after the others are done."""
    errors: list[InputError] = []
    queries = as_queries(source, errors.append)
    for error in errors:
        log.error("%s", error)
    if not queries:
        raise typer.Exit(1)
    yield queries
    if errors:
        raise typer.Exit(1)


def check_output(output: Path | None, *inputs: str | Path) -> None:
    if output is None:
        return
    if output.is_dir():
        raise InputError(f"{output}: is a folder; -o needs a file's name here")
    if output.resolve() in [Path(source).resolve() for source in inputs if len(str(source)) < 256]:
        raise InputError(f"{output}: is also an input, and would be overwritten")


def emit(text: str, output: Path | None) -> None:
    if output is None:
        sys.stdout.write(text)
    else:
        write_text(output, text)


@app.command()
def thread(
    query: Query,
    templates: Templates,
    output: Annotated[Path, typer.Option("-o", "--output", help="The folder for the results.")],
    top: Top = 100,
    method: Method = DEFAULT_METHOD,
    weights: Weights = None,
    language_model: Language = None,
) -> None:
    """Rank the templates, and write OUTPUT/<query id>/ with hits, alignments and a model."""
    with usable_queries(query) as queries:
        library = read_templates(templates, results=output)
        output.mkdir(parents=True, exist_ok=True)
        rankings = rank(load_aligner(method, weights, language_model), queries, library, top)
        for name, hits in zip(folder_names(q.name for q in queries), rankings, strict=True):
            folder, alignments = output / name, [hit.alignment for hit in hits]
            build_model(alignments[0]).write(folder / "model.pdb")
            write_text(folder / "alignments.txt", as_text(alignments))
            write_text(folder / "alignments.fasta", as_fasta(alignments))
            write_text(folder / "hits.tsv", as_table(alignments))
            best = hits[0]
            log.info(
                "%s: best template %s, probability %.2f, expected TM-score %.2f%s",
                *(folder, one_word(best.name), best.probability, best.expected_tm),
                "" if best.probability >= 0.5 else "; no template is likely to have this fold",
            )


@app.command()
def search(
    query: Query,
    templates: Templates,
    output: Output = None,
    top: Top = 100,
    method: Method = DEFAULT_METHOD,
    weights: Weights = None,
    language_model: Language = None,
) -> None:
    """Rank the templates, as a table with the best first."""
    check_output(output, query)
    with usable_queries(query) as queries:
        library = read_templates(templates)
        rankings = rank(load_aligner(method, weights, language_model), queries, library, top)
        emit(as_table([hit.alignment for hits in rankings for hit in hits]), output)


@app.command()
def align(
    query: Query,
    template: Annotated[Path, typer.Argument(help="A PDB or mmCIF file, gzipped or not.")],
    output: Output = None,
    style: Annotated[Literal["text", "fasta", "json"], typer.Option("--format")] = "text",
    chain: Annotated[str | None, typer.Option(help="The default is the longest.")] = None,
    method: Method = DEFAULT_METHOD,
    weights: Weights = None,
    language_model: Language = None,
) -> None:
    """Align each query to one template."""
    check_output(output, query, template)
    with usable_queries(query) as queries:
        templates = [as_template(template, chain)] * len(queries)
        aligner = load_aligner(method, weights, language_model)
        emit(FORMATS[style](align_proteins(aligner, queries, templates)), output)


def main() -> None:
    console.keep_compiled_code()
    console.run(app, "jaxthread")
