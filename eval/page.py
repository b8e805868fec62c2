"""The size of a large report, and how soon a browser has drawn it."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from playwright.sync_api import Browser, sync_playwright

from eval.tables import print_table
from jaxthread.io.structure import read_template
from jaxthread.report import page
from jaxthread.report.findings import Findings
from jaxthread.values.alignment import Alignment
from jaxthread.values.atoms import ATOM_NAMES
from jaxthread.values.errors import InputError
from jaxthread.values.hit import Hit
from jaxthread.values.model import Domain, Model
from jaxthread.values.proteins import Protein, Template, residue_indices

EXAMPLE = Path(__file__).parents[1] / "examples/templates/5MDH.pdb.gz"
LOADS = 5
WITHOUT_GPU = ("--enable-unsafe-swiftshader", "--disable-gpu-compositing")
"""WebGL runs on an emulated GPU, which the rest of the page is far quicker without."""
WHEN_READY = """new MutationObserver(() => {
  if (document.documentElement.matches(".ready")) window.ready ??= performance.now();
}).observe(document, {subtree: true, attributeFilter: ["class"]})"""


@contextmanager
def chromium() -> Iterator[Browser]:
    if not (program := shutil.which("chromium")):
        raise InputError("`chromium` is not on the PATH")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=WITHOUT_GPU)


def invented(length: int, count: int) -> Findings:
    """Copies of one protein in a row, with all their atoms. It is as bulky as results can be:
    each hit spans the query, and the confidences and errors are noise."""
    unit, random = read_template(EXAMPLE), np.random.default_rng(0)
    copy, index = np.divmod(np.arange(length), len(unit))
    query = Protein(name="invented", sequence="".join(unit.sequence[i] for i in index))
    names = ATOM_NAMES[residue_indices(query.sequence)].astype(str)
    atoms = np.full((*names.shape, 3), np.nan)
    for name in set(names.flat) - {""}:
        rows, slots = np.nonzero(names == name)
        atoms[rows, slots] = unit.atom(name)[index[rows]] + 50 * copy[rows, None] * (1, 0, 0)

    def hit(number: int) -> Hit:
        template = Template(
            name=f"hit_{number}",
            sequence="".join(random.permutation(list(query.sequence))),
            alpha_carbons=atoms[:, 1] + random.normal(0, 0.2, (length, 3)),
            numbers=tuple(str(i + 1 + 5 * (i // 90)) for i in range(length)),
            description="An invented protein, with a title of the usual length",
        )
        kept = np.flatnonzero(random.random(length) < 0.97)
        pairs, score = np.column_stack([kept, kept]), 8 - number / 8
        found = Alignment(query, template, pairs, random.random(len(kept)), score, 0.6)
        return Hit(template.name, found.probability, 0.6, found, 1 - found.probability)

    hits = [hit(number) for number in range(count)]
    model = Model(
        *(query.sequence, atoms[:, :5], random.uniform(0.3, 1, length), (hits[0].alignment,)),
        heavy_atoms=atoms,
        pae=random.uniform(0, 31, (length, length)),
        domains=tuple(Domain(np.flatnonzero(copy == one), ("hit_0",)) for one in set(copy)),
        disorder=random.random(length),
    )
    return Findings(hits, model)


def report(length: int, hits: int) -> None:
    findings, start = invented(length, hits), time.process_time()
    text = page.report(findings, {}).encode()
    writing, times = time.process_time() - start, []
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        (file := Path(scratch) / "report.html").write_bytes(text)
        for _ in range(LOADS):
            with browser.new_page() as tab:
                tab.add_init_script(WHEN_READY)
                tools = tab.context.new_cdp_session(tab)
                tools.send("Performance.enable", {"timeDomain": "threadTicks"})
                tab.goto(file.as_uri())
                drawn = tab.wait_for_function("window.ready").json_value()
                usable = "performance.getEntriesByType('navigation')[0].domContentLoadedEventEnd"
                spent = {
                    m["name"]: m["value"] for m in tools.send("Performance.getMetrics")["metrics"]
                }
                times.append((tab.evaluate(usable) / 1000, drawn / 1000, spent["ThreadTime"]))
    print_table(
        f"The report for {length:,} residues and {hits} hits; medians of {LOADS} loads",
        [
            "MB",
            "CPU s to write",
            "s until it responds",
            "s until the 3D view",
            "its main thread's CPU s",
        ],
        [[len(text) / 1e6, writing, *np.median(times, axis=0)]],
    )
