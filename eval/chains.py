"""Whole chains as queries, from their full sequences: the sure hits, and the disorder."""

from pathlib import Path

import numpy as np

from eval.accuracy import area_under_curve
from eval.benchmarks import Benchmarks
from eval.search import rankings, sure_hits
from eval.tables import print_table
from jaxthread.aligners.compiled import apply_to_one
from jaxthread.aligners.ndthreader import NdthreaderAligner
from jaxthread.aligners.networks import NetworkAligner
from jaxthread.features.inputs import query_inputs
from jaxthread.library.cascade import searching
from jaxthread.library.store import open_library
from jaxthread.runtime.padding import padded_size
from jaxthread.values.errors import InputError
from jaxthread.values.proteins import Protein
from train.chains import with_unresolved
from train.splits import fold
from train.structures import read_named
from train.tables import read_table


def chains_of(benchmarks: Benchmarks, split: str, max_length: int) -> list[dict[str, str]]:
    """One of each cluster of near copies, in a random order."""
    rows = [
        row
        for row in read_table(benchmarks.data / "chains/chains.tsv", "id", "split", "cluster")
        if row["split"] == split and 0 < len(row.get("full_sequence", "")) <= max_length
    ]
    shuffled = (rows[i] for i in np.random.default_rng(0).permutation(len(rows)))
    return list({row["cluster"]: row for row in shuffled}.values())


def report_hits(
    benchmarks: Benchmarks,
    aligner: NetworkAligner,
    split: str,
    chains: list[dict[str, str]],
    shortlist: int,
) -> None:
    """A hit is right if it has the fold of a domain that is known in the chain."""
    domains, trained = benchmarks.domains(), benchmarks.trained_folds()
    queries = [Protein(name=row["id"], sequence=row["full_sequence"]) for row in chains]
    counts, new = [], []
    with (
        open_library(benchmarks.library(split)) as library,
        searching(aligner, library, shortlist) as search,
    ):
        for row, ranking in zip(chains, rankings(search, queries), strict=True):
            folds = {fold(hit.split(":")[1]) for hit in row["domains"].split()}
            sure = [fold(domains[search.entries[i].name]["sccs"]) for i in sure_hits(ranking)]
            right = sum(own in folds for own in sure)
            counts.append([len(sure), right, right > 0, right < len(sure)])
            new.append(folds.isdisjoint(trained))
    rows = []
    for label, some in {"all": np.ones(len(new), bool), "new folds": np.array(new)}.items():
        hits, right, found, misled = np.array(counts)[some].sum(0).tolist()
        rows.append([f"{label} ({some.sum()})", hits, right / (hits or np.nan), found, misled])
    print_table(
        f"{split}: whole chains against the split's domains",
        ["chains", "hits given 0.9", "of the same fold", "chains with a right one", "with a wrong"],
        rows,
    )


def report_disorder(reader: NdthreaderAligner, folder: Path, chains: list[dict[str, str]]) -> None:
    """Against the residues that the experiment did not resolve."""
    if not reader.weights.network("distogram").config.disorder:
        raise InputError(f"{reader.weights.folder}: these weights predict no disorder")
    texts = list(map(with_unresolved, read_named(folder, [row["id"] for row in chains]).values()))
    sequences, network = [text.upper() for text in texts], reader.distogram
    found = []
    for i, embedding in reader.language.embed(sequences, reader.weights.projection):
        query = Protein(name="", sequence=sequences[i])
        inputs = query_inputs(query, embedding, padded_size(len(query)))
        predicted = apply_to_one(network.model, "predict", network.variables.here(), inputs)
        position = np.arange(len(query))
        unresolved = [letter.islower() for letter in texts[i]]
        inside = np.minimum(position, position[::-1])
        found.append(np.array([np.asarray(predicted.disorder)[: len(query)], -inside, unresolved]))
    ours, nearness, truth = np.hstack(found)
    print_table(
        f"Disorder in {len(texts)} chains: {truth.sum():.0f} of {len(truth)} residues",
        ["predicted by", "AUC"],
        [
            ["the distogram network", area_under_curve(ours, truth > 0)],
            ["nearness to an end", area_under_curve(nearness, truth > 0)],
        ],
    )
