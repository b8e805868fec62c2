"""Aligning and searching beside HH-suite, on the same cores in the same run."""

import os
import resource
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from eval.benchmarks import Benchmarks, sequence_of
from eval.calls import seconds
from eval.peers import hhalign, hhsearch, write_hhsearch_database
from eval.tables import print_table
from jaxthread.aligners.loading import load_aligner, screen_of
from jaxthread.aligners.networks import NetworkAligner
from jaxthread.library.cascade import searching
from jaxthread.library.indexing import add_files, summarise
from jaxthread.library.ranking import SHORTLIST
from jaxthread.library.store import DATABASE, open_library

CORES = os.cpu_count() or 1
QUERIES = 5
TOP = 100


def report_pairs(benchmarks: Benchmarks, aligners: dict[str, NetworkAligner], count: int) -> None:
    cases = benchmarks.cases("test_profiles")[:count]
    files = [benchmarks.hhm_files(case) for case in cases]
    with ThreadPoolExecutor(CORES) as pool:
        rates = {
            "hhalign": len(cases)
            / min(
                seconds(lambda: list(pool.map(hhalign, *zip(*files, strict=True))))
                for _ in range(2)
            )
        }
    for method, aligner in aligners.items():
        queries = aligner.encode_queries([case.sequence() for case in cases])
        pairs = list(
            zip(queries, aligner.encode_templates([c.template for c in cases]), strict=True)
        )
        rates[method] = len(cases) / min(seconds(aligner.align, pairs) for _ in range(2))
    rows = ([name, round(rate), rate / rates["hhalign"]] for name, rate in rates.items())
    print_table(
        f"{len(cases)} encoded pairs", ["aligner", "pairs a second", "against hhalign"], rows
    )


def multiply(folder: Path, times: int) -> None:
    """Make a library so many times as large, with copies of its chains under other names."""
    with open_library(folder) as library, library.writing():
        (files,), (chains,) = (
            library.run(f"SELECT max(id) FROM {t}").fetchone() for t in ("files", "chains")
        )
        for copy in range(1, times):
            given = {"copy": copy, "files": files, "chains": chains}
            for statement in (
                "files SELECT id + :copy * :files, :copy, path, stamp, digest, 0 "
                "FROM files WHERE id <= :files",
                "chains SELECT id + :copy * :chains, file + :copy * :files, name || :copy, "
                "chain, length, text, arrays FROM chains WHERE id <= :chains",
                "summaries SELECT chain + :copy * :chains, weights, keys, vectors "
                "FROM summaries WHERE chain <= :chains",
            ):
                library.run(f"INSERT INTO {statement}", given)


def report_search(benchmarks: Benchmarks, times: int) -> None:
    """A warm query finds its code compiled, but neither itself nor its shortlist encoded."""
    aligner, domains, source = load_aligner(), benchmarks.domains(), benchmarks.library("all")
    names = [
        n
        for n, row in domains.items()
        if row["split"] == "test" and 145 <= len(row["sequence"]) <= 155
    ]
    queries = [
        sequence_of(benchmarks.structure("scope40", n))
        for n in names[:: len(names) // QUERIES][:QUERIES]
    ]
    screen = screen_of(aligner)
    assert screen
    with TemporaryDirectory(dir=benchmarks.cache_folder) as name:
        scratch, rows = Path(name), []
        with open_library(scratch / "new", create=True) as library:
            links = benchmarks.library("val").with_name("val-structures")
            took = seconds(add_files, library, links) + seconds(summarise, library, screen)
            rate = len(library.entries()) / took

        database = write_hhsearch_database(
            {n: row["sequence"] for n, row in domains.items()}, scratch
        )
        theirs = np.median(
            [seconds(hhsearch, query.sequence, database, CORES) for query in queries]
        )
        for folder, copies in ((source, 1), (scratch / "large", times))[: 1 + (times > 1)]:
            if copies > 1:
                multiply(shutil.copytree(source, folder), copies)
            start = time.perf_counter()
            with open_library(folder) as library, searching(aligner, library, SHORTLIST) as search:
                loading = time.perf_counter() - start
                first = np.median([seconds(search.hits, query, TOP) for query in queries])
                aligner.encodings.kept.clear()
                warm = np.median([seconds(search.hits, query, TOP) for query in queries])
                count = len(search.entries)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
            rows.append([count, loading, first, warm, theirs if copies == 1 else "", peak])
    print_table(
        "Seconds for a query of 150 residues",
        ["domains", "loading", "first time", "warm", "hhsearch", "peak GB"],
        rows,
    )
    print_table(
        "Indexing",
        ["domains a second", "KB a domain"],
        [[round(rate), (source / DATABASE).stat().st_size / 1e3 / len(domains)]],
    )
