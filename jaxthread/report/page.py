"""HTML that needs no network. Jinja escapes every name."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import jinja2
from markupsafe import Markup

from jaxthread.aligners.pairing import LIKELY
from jaxthread.io.alignments import as_fasta, summary
from jaxthread.io.coordinates import as_pdb
from jaxthread.io.hits import as_table
from jaxthread.io.overwriting import signed
from jaxthread.io.text import encoded
from jaxthread.report import colours, drawing
from jaxthread.report.columns import groups
from jaxthread.report.findings import UNKNOWN_PAE, Findings, Row, ranges, rows_of, spans
from jaxthread.report.scene import scene
from jaxthread.values.alignment import Alignment
from jaxthread.values.hit import Hit
from jaxthread.values.model import Model

FOLDER = Path(__file__).parent
MAPPED_HITS = 10


def source(*names: str) -> Markup:
    """Our own scripts or styles, to stand in the page."""
    return Markup("\n".join((FOLDER / name).read_text("utf-8") for name in names))


def viewer_library() -> Markup:
    licence = source("vendor/3Dmol-min.js.LICENSE.txt").replace("*/", "")
    return Markup(f"/*{licence}*/\n{source('vendor/3Dmol-min.js')}")


def saved_files(findings: Findings) -> dict[str, str]:
    """Addresses that hold the same bytes as the folder's files of these names."""
    alignments = [hit.alignment for hit in findings.hits] or findings.model.alignments
    texts = {
        "model.pdb": signed(as_pdb(findings.model.as_template())),
        "alignments.fasta": as_fasta(alignments),
    }
    if findings.hits:
        texts["hits.tsv"] = as_table(findings.hits)
    kind = "application/octet-stream"
    return {name: drawing.data_address(encoded(text), kind) for name, text in texts.items()}


@cache
def environment() -> jinja2.Environment:
    loaded = jinja2.Environment(
        loader=jinja2.FileSystemLoader(FOLDER / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    functions = groups, ranges, saved_files, scene, source, spans, summary, viewer_library
    loaded.globals |= {function.__name__: function for function in functions}
    loaded.globals |= {"colours": colours, "drawing": drawing}
    loaded.globals |= {"LIKELY": LIKELY, "MAPPED": MAPPED_HITS, "UNKNOWN_PAE": UNKNOWN_PAE}
    loaded.filters |= {"fixed": "{:.2f}".format, "percent": "{:.0%}".format}
    return loaded


def render(name: str, **values: object) -> str:
    return environment().get_template(name).render(values)


def report(findings: Findings, made: Mapping[str, str]) -> str:
    """`made` says how, under a heading for each of the run's settings."""
    return render("report.html", findings=findings, made=made, embedded=False)


def index(queries: Sequence[Mapping[str, object]]) -> str:
    """From the rows of a run's summary table."""
    return render("index.html", queries=queries)


def fragment(
    alignment: Alignment | None = None, hits: Sequence[Hit] = (), model: Model | None = None
) -> str:
    """One of them, for a notebook."""
    if model:
        findings = Findings((), model)
        page = render("report.html", findings=findings, made={}, embedded=True)
        return render("fragment.html", findings=findings, page=page)
    if alignment:
        return render("fragment.html", row=Row(1, alignment, None, alignment.domains or ()))
    return render("fragment.html", rows=rows_of(hits), total=len(hits))
