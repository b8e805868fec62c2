import io
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from rich.console import Console

from jaxthread import Alignment, Hit, Model
from jaxthread.features.secondary_structure import secondary_structure
from jaxthread.report.page import report
from jaxthread.report.terminal import show
from jaxthread.results import Hits
from jaxthread.values.model import ATOMS
from jaxthread.values.proteins import Protein

MARKUP = "</script>\"><img/src=x/onerror=document.title='ran'>[bold]$\\x$"
CHROMIUM = (
    *(
        "chromium",
        "--headless",
        "--no-sandbox",
        "--no-first-run",
        "--disable-background-networking",
    ),
    *("--disable-component-update", "--disable-sync", "--disable-quic"),
    *("--use-angle=swiftshader", "--enable-unsafe-swiftshader"),
)


@pytest.fixture(scope="module")
def results(capsid):
    query, pairs = Protein(name=MARKUP, sequence=capsid.sequence), np.column_stack([range(70)] * 2)
    alignment = Alignment(
        query, replace(capsid, name=MARKUP), pairs, np.linspace(0, 1, 70), -3.0, 0.6
    )
    empty = replace(alignment, pairs=pairs[:0], confidence=np.zeros(0))
    atoms = np.stack([capsid.atom(name) for name in ATOMS], 1)
    hits = Hits(Hit(MARKUP, a.probability, 0.6, a, 0.1) for a in (alignment, empty))
    return hits, Model(capsid.sequence, atoms, alignment.confidence, (alignment,))


def test_names_stay_text_in_the_page_and_in_a_notebook(results):
    hits, model = results
    pages = [report(hits, model), *(shown._repr_html_() for shown in (hits, hits[0], model))]
    assert all("img/src=x" in page and "<img/src" not in page for page in pages)
    assert "No template is likely" in pages[0]
    assert not re.search(r"""(src|href)=["']?(http|//)""", pages[0])


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_browser_draws_the_model_and_runs_no_name(results, tmp_path):
    (tmp_path / "report.html").write_text(report(*results))
    arguments = [f"--user-data-dir={tmp_path}", "--dump-dom", (tmp_path / "report.html").as_uri()]
    page = subprocess.run(
        [*CHROMIUM, *arguments], capture_output=True, text=True, timeout=120
    ).stdout
    assert f'data-atoms="{np.isfinite(results[1].atoms[..., 0]).sum()}"' in page
    assert "<title>&lt;/script&gt;" in page


def test_a_terminal_gets_the_text_format_in_colour(results):
    alignments, screen = [hit.alignment for hit in results[0]], io.StringIO()
    show(
        alignments,
        Console(file=screen, force_terminal=True, color_system="truecolor", no_color=False),
    )
    assert "48;2;0;83;214" in screen.getvalue()
    assert re.sub(r"\x1b\[[\d;]*m", "", screen.getvalue()) == "\n".join(
        a.format() for a in alignments
    )


def test_the_plot_has_every_pair(results):
    figure = Figure()
    axes = results[0][0].alignment.plot(figure.subplots())
    figure.savefig(io.BytesIO())
    assert sum(len(dots.get_offsets()) for dots in axes.collections) == 70


def test_the_capsids_helices_are_found(capsid):
    # The entry's first HELIX records are 161-175 and 179-187, and its chain starts at 151.
    assert secondary_structure(capsid.alpha_carbons)[10:37] == "H" * 16 + "--" + "H" * 9
