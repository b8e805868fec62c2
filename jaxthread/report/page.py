"""HTML that needs no network. Jinja escapes every name."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup

from jaxthread.aligners.pairing import LIKELY
from jaxthread.features.secondary_structure import secondary_structure
from jaxthread.io.alignments import blocks, summary
from jaxthread.io.coordinates import as_pdb
from jaxthread.report.colours import BANDS, band
from jaxthread.values.alignment import GAP, Alignment
from jaxthread.values.hit import Hit
from jaxthread.values.model import Model

FOLDER = Path(__file__).parent
DETAILED_HITS = 100
MAPPED_HITS = 10
SHADES = 5


def runs(text: str, classes: Sequence[object]) -> list[tuple[object, str]]:
    grouped = groupby(zip(classes, text, strict=True), lambda both: both[0])
    return [(key, "".join(letter for _, letter in run)) for key, run in grouped]


def alignment_lines(alignment: Alignment) -> Iterator[dict[str, Any]]:
    states = secondary_structure(alignment.template.alpha_carbons)
    for block in blocks(alignment):
        classes = [None if np.isnan(value) else band(value) for value in block.confidence]
        yield {
            "rows": [(*row[:2], runs(row.letters, classes), row.last) for row in block.rows],
            "structure": "".join(" " if j == GAP else states[j] for j in block.columns[:, 1]),
        }


def covered_spans(alignment: Alignment) -> Iterator[tuple[int, int, int]]:
    """The start, length and band of each stretch of the query."""
    bands = np.full(len(alignment.query), -1)
    bands[alignment.pairs[:, 0]] = list(map(band, alignment.confidence))
    starts = np.flatnonzero(np.diff(bands, prepend=-2))
    for start, length in zip(starts, np.diff(starts, append=len(bands)), strict=True):
        if bands[start] >= 0:
            yield int(start), length, bands[start]


def marginal_paths(alignment: Alignment) -> Iterator[tuple[float, str]]:
    """For each opacity, an SVG path through the cells that have it."""
    shades = np.ceil(SHADES * np.sqrt((alignment.marginals - 0.01).clip(0)))
    for shade in range(1, SHADES + 1):
        yield shade / SHADES, "".join(f"M{j} {i}.5h1" for i, j in np.argwhere(shades == shade))


def viewer_data(model: Model) -> dict[str, Any]:
    template = model.alignments[0].template
    return {
        "model": as_pdb(model.as_template()),
        "template": as_pdb(template),
        "templateHasBackbone": bool(np.isfinite(template.atom("O")).any()),
        "bands": [[100 * b.least, b.colour] for b in BANDS],
    }


def viewer_library() -> Markup:
    script, licence = (
        (FOLDER / f"vendor/3Dmol-min.js{end}").read_text("utf-8") for end in ("", ".LICENSE.txt")
    )
    return Markup(f"/*{licence.replace('*/', '')}*/\n{script}")


@cache
def environment() -> jinja2.Environment:
    loaded = jinja2.Environment(
        loader=jinja2.FileSystemLoader(FOLDER / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    functions = (
        alignment_lines,
        covered_spans,
        marginal_paths,
        summary,
        viewer_data,
        viewer_library,
    )
    loaded.globals |= {function.__name__: function for function in functions}
    loaded.globals |= {
        "BANDS": BANDS,
        "LIKELY": LIKELY,
        "DETAILED": DETAILED_HITS,
        "MAPPED": MAPPED_HITS,
    }
    return loaded


def report(hits: Sequence[Hit], model: Model) -> str:
    return environment().get_template("report.html").render(hits=hits, model=model)


def fragment(**shown: Alignment | Sequence[Hit] | Model) -> str:
    """For a notebook: an `alignment`, `hits` or a `model`."""
    return environment().get_template("fragment.html").render(shown)
