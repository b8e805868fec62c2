"""Time and peak memory of whole jobs, each in a process of its own."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from eval.tables import print_table
from jaxthread.io.coordinates import write_chain
from jaxthread.io.structure import read_template, structure_files
from jaxthread.proteins import Template

EXAMPLES = Path(__file__).parents[1] / "examples"
WARM_CALLS = """
import json, sys, time, jaxthread
from jaxthread.io.sources import as_query, as_template
from dataclasses import replace
pair = as_query(sys.argv[1]), as_template(sys.argv[2])
jaxthread.build_model(jaxthread.align(*pair))
new = [replace(protein, sequence=protein.sequence[::-1]) for protein in pair]
times = []
for _ in range(2):
    start = time.perf_counter()
    alignment = jaxthread.align(*new)
    times.append(time.perf_counter() - start)
start = time.perf_counter()
jaxthread.build_model(alignment)
times.append(time.perf_counter() - start)
print(json.dumps(times))
"""


def measure(arguments: Sequence[object], compiled: Path) -> tuple[float, float, bytes]:
    """Seconds, peak gigabytes and output of a Python process with that cache of compiled code."""
    start = time.perf_counter()
    environment = {**os.environ, "JAX_COMPILATION_CACHE_DIR": str(compiled)}
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9, output


def write_pair(folder: Path, length: int) -> tuple[Path, Path]:
    """Two proteins of any length, from the example chains end to end."""
    chains = [read_template(path) for path in structure_files(EXAMPLES / "templates")] * 4
    sequence = "".join(chain.sequence for chain in chains)
    trace = np.concatenate(
        [c.alpha_carbons - c.alpha_carbons.mean(0) + 30 * i for i, c in enumerate(chains)]
    )
    query, template = folder / "query.fasta", folder / "template.pdb"
    query.write_text(sequence[length // 4 :][:length])
    numbers = tuple(map(str, range(length)))
    write_chain(
        template,
        Template(
            name="", sequence=sequence[:length], alpha_carbons=trace[:length], numbers=numbers
        ),
    )
    return query, template


def timed_row(length: int | None) -> list[object]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        job: list[object] = [
            "thread",
            EXAMPLES / "query.fasta",
            EXAMPLES / "templates",
            "-o",
            folder,
        ]
        if length:
            job = ["align", *write_pair(folder, length)]
        first = measure(["-m", "jaxthread", *job], folder / "compiled")
        for mark in folder.glob("*/.done"):
            mark.unlink()  # or `thread` would skip its query
        later = measure(["-m", "jaxthread", *job], folder / "compiled")
        warm, peak = ["", "", ""], max(first[1], later[1])
        if length:
            _, with_model, output = measure(["-c", WARM_CALLS, *job[1:]], folder / "compiled")
            warm, peak = json.loads(output), max(peak, with_model)
    label = f"align, {length} x {length}" if length else "thread, the example"
    return [label, f"{first[0]:.1f}", f"{later[0]:.1f}", *warm, f"{peak:.1f}"]


def report(lengths: Sequence[int]) -> None:
    header = ["job", "first command", "later command", "Python, new pair", "Python, encoded pair"]
    print_table(
        "Seconds", [*header, "Python, its model", "peak GB"], map(timed_row, [None, *lengths])
    )
