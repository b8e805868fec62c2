"""Time and peak memory of whole jobs, each in a process of its own."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from eval.calls import seconds
from eval.peers import hhalign, hhsearch, write_hhsearch_database
from eval.processes import PYTHON, TEMPLATES, chain_of, measure
from eval.tables import print_table
from jaxthread.io.coordinates import write_chain
from jaxthread.io.structure import read_template, structure_files

COMMAND = (PYTHON, "-m", "jaxthread")
JOBS = ("align", "model", "index", "search", "realign", "thread")
BARE_START = "import flax.linen, jax; print(jax.numpy.add(1, 2))"


def write_inputs(folder: Path, length: int) -> tuple[Path, Path]:
    query, template = folder / "query.fasta", folder / "one/template.pdb"
    query.write_text(f">query\n{chain_of(length, length // 4).sequence}\n")
    write_chain(template, chain_of(length))
    return query, template


def peer_seconds(folder: Path, query: Path, length: int) -> dict[str, float]:
    """HH-suite has the bare sequences. It also leaves the hits that `realign` reads."""
    sequences = {
        p.name.partition(".")[0]: read_template(p).sequence for p in structure_files(TEMPLATES)
    }
    database, other = write_hhsearch_database(sequences, folder), folder / "template.fasta"
    other.write_text(f">template\n{chain_of(length).sequence}\n")
    return {
        "align": seconds(hhalign, query, other),
        "search": seconds(hhsearch, query.read_text().split()[1], database, os.cpu_count() or 1),
    }


def rows_at(length: int, jobs: Sequence[str]) -> Iterator[list[object]]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        (query, template), library, out = (
            write_inputs(folder, length),
            folder / "library",
            folder / "out",
        )
        measure([*COMMAND, "index", TEMPLATES, "-o", library], folder / "setup")
        arguments: dict[str, list[object]] = {
            "align": [query, template],
            "model": [query, template, "-o", out / "model.pdb"],
            "index": [template.parent, "-o", out],
            "search": [query, library],
            "realign": [query, query.with_suffix(".hhr"), TEMPLATES],
            "thread": [query, library, "-o", out],
        }
        peers = peer_seconds(folder, query, length)
        calls = json.loads(
            measure([PYTHON, "-m", "eval.calls", "features", length, library]).output
        )
        for job in jobs:
            runs = []
            for _ in range(2):
                shutil.rmtree(out, ignore_errors=True)
                runs.append(measure([*COMMAND, job, *arguments[job]], folder / f"compiled-{job}"))
            times = *(run.seconds for run in runs), *calls.get(job, (None, None)), peers.get(job)
            cells = [f"{t:.{2 if t < 1 else 1}f}" if t else "" for t in times]
            yield [length, job, *cells, f"{max(run.gigabytes for run in runs):.1f}"]


def report_jobs(lengths: Sequence[int], jobs: Sequence[str]) -> None:
    header = ["command, cold", "command, warm", "Python, first", "Python, later", "HH-suite"]
    rows = (row for length in lengths for row in rows_at(length, jobs))
    print_table("Seconds", ["residues", "job", *header, "peak GB"], rows)


def report_start(turns: int = 3) -> None:
    with TemporaryDirectory() as name:
        commands: dict[str, list[object]] = {
            "Python, JAX and Flax add two numbers": [PYTHON, "-c", BARE_START],
            "jaxthread --help": [*COMMAND, "--help"],
            "jaxthread align, 150 x 150": [*COMMAND, "align", *write_inputs(Path(name), 150)],
        }
        each = [
            [measure(c, Path(name)).seconds for c in commands.values()] for _ in range(turns + 1)
        ]
    best = list(map(min, zip(*each[1:], strict=True)))
    rows = (
        [name, f"{t:.2f}", f"{t / best[0]:.1f}"] for name, t in zip(commands, best, strict=True)
    )
    print_table(f"Starting, the best of {turns}", ["process", "seconds", "ratio"], rows)


def report_mixed(data: Path, cache: Path) -> None:
    command = [PYTHON, "-m", "eval.calls", "mixed", data.resolve(), cache.resolve()]
    found = json.loads(measure(command).output)
    peaks = ", ".join(f"{peak:.1f}" for peak in found["peaks"])
    print_table(
        f"{found['pairs']} pairs in one call, with nothing cached",
        ["seconds", "share spent compiling", "peak GB after each quarter"],
        [[round(found["seconds"]), found["compiling"] / found["seconds"], peaks]],
    )
