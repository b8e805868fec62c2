"""A stand-in for the PDB: indexing it, a query's time, and what the first stages lose in it.

It holds one split's domains once each, and then training domains and chains in turn, over and over.
"""

import os
import resource
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, cycle, islice
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from eval.benchmarks import Benchmarks
from eval.foldseek import write_database
from eval.processes import PYTHON, measure
from eval.speed import COMMAND
from eval.tables import print_table
from jaxthread.aligners.networks import NetworkAligner
from jaxthread.library.cascade import highest, searching
from jaxthread.library.indexing import add_files
from jaxthread.library.ranking import SHORTLIST
from jaxthread.library.store import DATABASE, open_library
from jaxthread.values.errors import InputError
from jaxthread.values.proteins import AMINO_ACIDS, Protein, Template
from train.sensitivity import FAMILY, FOLD, LEVELS, OTHER, SUPERFAMILY, relations, sensitivity
from train.splits import fold
from train.structures import read_named
from train.tables import read_table

MUTATED, SHAKEN = 0.3, 0.3
"""A repeat's share of changed residues, and its noise in angstroms. So it is no near copy."""
LEFT_TO_ENCODE = 64
QUERY_LENGTHS = range(290, 311)
HEADER = ["seconds", "core-seconds", "peak GB"]


class StandIn(NamedTuple):
    benchmarks: Benchmarks
    structures: Path
    split: str
    size: int
    encoded: int
    """The rest are given copies of these ones' summaries."""

    @property
    def folder(self) -> Path:
        return self.benchmarks.cache_folder / f"stand-in-{self.split}-{self.size}-{self.encoded}"

    def chains(self) -> list[dict[str, str]]:
        return read_table(self.benchmarks.data / "chains/chains.tsv", "id", "split")

    def sources(self) -> tuple[list[Template], list[Template]]:
        """The split's domains, and the others."""
        rng, domains = np.random.default_rng(0), self.benchmarks.domains().values()
        own = [row["id"] for row in domains if row["split"] == self.split]
        if (wanted := self.encoded - len(own)) < 2 or self.size < self.encoded:
            raise InputError(f"--encoded must be over {len(own) + 1}, and no more than --size")
        some, whole = (
            rng.permutation([row["id"] for row in rows if row["split"] == "train"]).tolist()
            for rows in (domains, self.chains())
        )
        whole, some = whole[: wanted // 2], some[: wanted - wanted // 2]
        read = [self.benchmarks.structure("scope40", name) for name in (*own, *some)]
        chains = list(read_named(self.structures, whole).values())
        count = max(len(some), len(chains))
        pairs = zip(cycle(read[len(own) :]), cycle(chains))
        return read[: len(own)], list(islice(chain(*islice(pairs, count)), wanted))


def members(own: Sequence[Template], others: Sequence[Template]) -> Iterator[Template]:
    """Without end. A repeat is named by its source and a number."""
    rng, seen = np.random.default_rng(0), set()
    for number, one in enumerate(chain(own, cycle(others))):
        if one.name in seen:
            letters = np.frombuffer(one.sequence.encode(), np.uint8)
            drawn = rng.choice(np.frombuffer(AMINO_ACIDS.encode(), np.uint8), len(one))
            sequence = np.where(rng.random(len(one)) < MUTATED, drawn, letters).tobytes().decode()
            trace = one.alpha_carbons + rng.normal(0, SHAKEN / 3**0.5, (len(one), 3))
            yield replace(one, name=f"{one.name}+{number}", sequence=sequence, alpha_carbons=trace)
        else:
            seen.add(one.name)
            yield one


def timed(*arguments: object) -> list[float]:
    """By `HEADER`."""

    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before, compiled = used(), os.environ.get("JAX_COMPILATION_CACHE_DIR")
    found = measure(arguments, Path(compiled) if compiled else None)
    return [found.seconds, used() - before, found.gigabytes]


def copy_summaries(folder: Path) -> None:
    """To each repeat from its source. A few are left, so that `index` has all its lists to make."""
    with open_library(folder) as library, library.writing():
        entries = sorted(library.entries(), key=lambda entry: entry.id)
        ids = {entry.name: entry.id for entry in entries}
        rows = [(e.id, ids[e.name.partition("+")[0]]) for e in entries[:-LEFT_TO_ENCODE]]
        for table, columns in (("summaries", "keys, vectors"), ("outlines", "rows")):
            copy = f"SELECT ?, weights, {columns} FROM {table} WHERE chain = ?"
            library.database.executemany(f"INSERT OR IGNORE INTO {table} {copy}", rows)


def report_indexing(stand_in: StandIn, weights: Path) -> None:
    shutil.rmtree(stand_in.folder, ignore_errors=True)
    database, library, rows = stand_in.folder / "db", stand_in.folder / "library", []

    def step(title: str, count: int, *arguments: object) -> None:
        measured = timed(*arguments)
        rows.append([title, count, *measured, (library / DATABASE).stat().st_size / 1e9])

    sources, options = stand_in.sources(), ("-o", library, "--weights", weights)
    write_database(database, islice(members(*sources), stand_in.encoded))
    step("read and encode", stand_in.encoded, *COMMAND, "index", database, *options)
    if stand_in.size > stand_in.encoded:
        write_database(database, islice(members(*sources), stand_in.size))
        step("read only", stand_in.size, PYTHON, "-m", "eval.scale", database, library)
        copy_summaries(library)
        step("encode the last few", LEFT_TO_ENCODE, *COMMAND, "index", library, *options)
    with open_library(library) as opened:
        lengths = [entry.length for entry in opened.entries()]
    first = np.mean([len(one) for one in islice(members(*sources), stand_in.encoded)])
    title = f"Indexing chains of {np.mean(lengths):.0f} residues; the encoded ones have {first:.0f}"
    print_table(title, ["step", "chains", *HEADER, "disk GB"], rows)


def report_queries(stand_in: StandIn, weights: Path, count: int) -> None:
    """Each in a process of its own. The first may have to compile."""
    chains = [row for row in stand_in.chains() if row["split"] == stand_in.split]
    fitting = {
        row["cluster"]: row for row in chains if len(row.get("full_sequence", "")) in QUERY_LENGTHS
    }
    options = stand_in.folder / "library", "--weights", weights
    rows = (
        [row["id"], *timed(*COMMAND, "search", row["full_sequence"], *options)]
        for row in islice(fitting.values(), count)
    )
    print_table("`jaxthread search` for 300 residues", ["query", *HEADER], rows)


def report_sensitivity(stand_in: StandIn, aligner: NetworkAligner, count: int) -> None:
    """Of the screen's ranking. A chain is no false hit if it has the query's fold, or may have."""
    domains = stand_in.benchmarks.domains()
    folds = {name: {fold(row["sccs"])} for name, row in domains.items()}
    for row in stand_in.chains():
        folds[row["id"]] = {fold(one.split(":")[1]) for one in row.get("domains", "").split()}
    with (
        open_library(stand_in.folder / "library") as library,
        searching(aligner, library, SHORTLIST) as search,
    ):
        screening = search.screening
        assert screening
        sources = [entry.name.partition("+")[0] for entry in search.entries]
        own = [
            i
            for i, name in enumerate(sources)
            if domains.get(name, {}).get("split") == stand_in.split
        ]
        labels = np.array([domains[sources[i]]["sccs"].split(".") for i in own])
        usable = [i for i in range(len(own)) if {FAMILY, SUPERFAMILY} <= {*relations(labels, i)}]
        # Templates with one summary have one score, so the whole library costs only its sources.
        firsts = [hash(key.tobytes()) for key in screening.keys[screening.starts]]
        _, distinct, places = np.unique(firsts, return_index=True, return_inverse=True)
        found = []
        for number in np.random.default_rng(0).permutation(usable)[:count]:
            about = domains[sources[own[number]]]
            related = np.array(
                [
                    FOLD if fold(about["sccs"]) in folds[s] or not folds[s] else OTHER
                    for s in sources
                ]
            )
            related[own] = relations(labels, number)
            (query,) = screening.screen.encode_queries(
                [Protein(name="", sequence=about["sequence"])]
            )
            whole = range(len(query.protein))
            every = screening.log_odds(query, whole, distinct)[places]
            keys = highest(screening.cosines(query, whole), search.candidates)
            with patch.object(
                screening, "log_odds", lambda _, __, chosen, known=every: known[chosen]
            ):
                searched = list(screening.candidates(query, whole, search.candidates))
            orders = (
                highest(every, len(every)),
                searched,
                keys[highest(every[keys], len(keys))],
            )
            found.append([sensitivity(order, related)[:2] for order in orders])
    means, losses = np.mean(found, 0), np.array(found)[:, :1] - found
    errors = losses.std(0) / len(found) ** 0.5
    titles = "every template", "a search's choice", "as many, by the keys alone"
    print_table(
        f"{stand_in.split}: {len(found)} queries against {len(sources)} chains",
        ["the CRF scores", *LEVELS[:2], "standard errors of the two losses"],
        ([t, *m, f"{e[0]:.3f}, {e[1]:.3f}"] for t, m, e in zip(titles, means, errors, strict=True)),
    )


if __name__ == "__main__":
    with open_library(Path(sys.argv[2])) as filling:
        add_files(filling, Path(sys.argv[1]))
