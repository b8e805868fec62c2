"""`python -m eval`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import platformdirs
import typer

import eval.ablation
import eval.accuracy
import eval.chains
import eval.context
import eval.language_speed
import eval.models
import eval.overfitting
import eval.packing
import eval.peer_speed
import eval.profiles
import eval.scale
import eval.search
import eval.speed
import eval.training_speed
import eval.whole_chains
from eval.benchmarks import Benchmarks
from jaxthread.aligners.loading import METHODS, ndthreader_of
from jaxthread.aligners.networks import NetworkAligner
from jaxthread.io.locations import SHIPPED
from jaxthread.io.weights import read_weights
from jaxthread.library.ranking import SHORTLIST
from jaxthread.runtime import console
from jaxthread.values.proteins import MAX_LENGTH
from train.dataset import Dataset
from train.embeddings import EmbeddingStore, stored_aligner
from train.hosts import one_device_a_core
from train.loop import Schedule
from train.step import Precision
from train.task import Choices, Preset

CACHE = platformdirs.user_cache_path("jaxthread") / "eval"

app = console.new_app("Measure jaxthread's accuracy and speed.")

Data = Annotated[Path, typer.Option(help="The folder that holds scope40 and the other sets.")]
Cache = Annotated[Path, typer.Option(help="For unpacked archives, features and distograms.")]
Weights = Annotated[Path, typer.Option(help="A folder of weights.")]
Prepared = Annotated[Path, typer.Option(help="A folder written by `python -m train prepare`.")]
Limit = Annotated[int | None, typer.Option(min=1, help="Only so many pairs or queries.")]
Shortlist = Annotated[int, typer.Option(min=1, help="So many get the whole aligner.")]
Split = Annotated[str, typer.Option(help="`val` or `test`.")]


def caching_aligners(
    folder: Path, cache: Path, methods: Sequence[str]
) -> dict[str, NetworkAligner]:
    weights = read_weights(folder)
    store = EmbeddingStore(cache / "embeddings", weights)
    return {method: stored_aligner(method, weights, store) for method in methods}


def default_aligner(folder: Path, cache: Path) -> NetworkAligner:
    return caching_aligners(folder, cache, METHODS[:1])[METHODS[0]]


@app.command()
def accuracy(
    data: Data,
    sets: Annotated[str, typer.Option(help="`val` too.")] = "test,test_profiles,malidup,malisam",
    methods: str = "ndthreader,drnf",
    limit: Limit = None,
    weights: Weights = SHIPPED,
    cache: Cache = CACHE,
) -> None:
    """Recall, precision, alignment TM and F1, beside Needleman-Wunsch and hhalign."""
    benchmarks, aligners = (
        Benchmarks(data, cache),
        caching_aligners(weights, cache, methods.split(",")),
    )
    for name in sets.split(","):
        eval.accuracy.report(benchmarks, aligners, name, limit)


@app.command()
def ablation(
    data: Data,
    split: Split = "test",
    limit: Limit = None,
    max_length: int = MAX_LENGTH,
    weights: Weights = SHIPPED,
    cache: Cache = CACHE,
) -> None:
    """What each part of NDThreader adds, and the distogram's contact precision."""
    cases = Benchmarks(data, cache).cases(split)
    cases = [c for c in cases if max(len(c.query), len(c.template)) <= max_length][:limit]
    eval.ablation.report(caching_aligners(weights, cache, METHODS), split, cases)


@app.command()
def context(
    data: Data,
    split: Split = "test",
    limit: Limit = 200,
    weights: Weights = SHIPPED,
    cache: Cache = CACHE,
) -> None:
    """The recall that is lost when the query has a tag, a linker and another domain."""
    eval.context.report(Benchmarks(data, cache), default_aligner(weights, cache), split, limit)


@app.command()
def search(
    data: Data,
    split: Split = "test",
    limit: Limit = None,
    minutes: Annotated[
        float | None, typer.Option(min=0, help="Take no more of those queries after so long.")
    ] = None,
    new_folds: Annotated[
        int, typer.Option(min=0, help="Further queries, of folds that training lacks.")
    ] = 40,
    decoys: Annotated[int, typer.Option(min=0, help="Of each kind.")] = eval.search.DECOYS,
    shortlist: Shortlist = SHORTLIST,
    weights: Weights = SHIPPED,
    cache: Cache = CACHE,
) -> None:
    """One split, all against all: sensitivity by stage, probabilities, E-values and threading."""
    extent = eval.search.Extent(limit, minutes, new_folds, decoys)
    eval.search.report(
        Benchmarks(data, cache), default_aligner(weights, cache), split, shortlist, extent
    )


@app.command()
def chains(
    data: Data,
    split: Split = "test",
    limit: Limit = None,
    max_length: int = MAX_LENGTH,
    shortlist: Shortlist = SHORTLIST,
    weights: Weights = SHIPPED,
    cache: Cache = CACHE,
) -> None:
    """Searches with whole chains: the share of the hits given 0.9 that have the right fold."""
    benchmarks = Benchmarks(data, cache)
    rows = [r for r in eval.chains.chains_of(benchmarks, split, max_length) if r["domains"]]
    aligner = default_aligner(weights, cache)
    eval.chains.report_hits(benchmarks, aligner, split, rows[:limit], shortlist)


@app.command()
def disorder(
    data: Data,
    structures: Annotated[Path, typer.Option(help="The chains, as files named by id.")],
    split: Split = "test",
    limit: Limit = None,
    max_length: int = MAX_LENGTH,
    weights: Weights = SHIPPED,
    cache: Cache = CACHE,
) -> None:
    """How well the predicted disorder tells the residues that an experiment did not resolve."""
    rows = eval.chains.chains_of(Benchmarks(data, cache), split, max_length)
    whole = [row for row in rows if row["extent"] == "whole"][:limit]
    eval.chains.report_disorder(ndthreader_of(default_aligner(weights, cache)), structures, whole)


@app.command()
def models(
    data: Data,
    split: Split = "test",
    limit: Limit = None,
    own: Annotated[int, typer.Option(min=1, help="Models on the query's own structure.")] = 10,
    weights: Weights = SHIPPED,
    cache: Cache = CACHE,
) -> None:
    """Models on one template and on three, and their chemistry."""
    benchmarks, aligner = Benchmarks(data, cache), default_aligner(weights, cache)
    eval.models.report_pairs(benchmarks, aligner, split, limit)
    eval.models.report_several(benchmarks, aligner, split, limit and -(-limit // 6))
    eval.models.report_examples(benchmarks, aligner, own)


@app.command()
def whole(
    data: Data,
    split: Split = "test",
    limit: Limit = None,
    weights: Weights = SHIPPED,
    cache: Cache = CACHE,
) -> None:
    """Models of a domain alone and in a long chain, with their predicted errors."""
    eval.whole_chains.report(Benchmarks(data, cache), default_aligner(weights, cache), split, limit)


@app.command()
def packing(data: Data, limit: Limit = None, cache: Cache = CACHE) -> None:
    """Side chains on the native backbones of CAMEO and CASP, beside FASPR. Needs pyfaspr."""
    eval.packing.report_native(Benchmarks(data, cache), limit)


@app.command()
def side_chains(
    data: Data,
    structures: Annotated[Path, typer.Option(help="The chains, as files named by id.")],
    split: Split = "test",
    limit: Limit = 25,
    max_length: int = 256,
    steps: Annotated[int, typer.Option(min=0, help="Of OpenMM's minimiser; 0 skips it.")] = 100,
    weights: Weights = SHIPPED,
    cache: Cache = CACHE,
) -> None:
    """Side chains in models on close and on remote templates. Needs pyfaspr and openmm."""
    aligner = default_aligner(weights, cache)
    for label, every in eval.packing.cases_of(data, structures, split, max_length).items():
        cases = every[:limit]
        backbones = eval.packing.backbones_for(aligner, cases)
        eval.packing.report_models(label, cases, backbones, steps)
        eval.packing.report_time(aligner, backbones[::5])


@app.command()
def cameo(
    data: Data,
    limit: Limit = None,
    shortlist: int = SHORTLIST,
    weights: Weights = SHIPPED,
    cache: Cache = CACHE,
) -> None:
    """The whole job on recent chains, with all of SCOPe40 as the library."""
    eval.models.report_cameo(
        Benchmarks(data, cache), default_aligner(weights, cache), limit, shortlist
    )


@app.command()
def profiles(
    data: Data,
    methods: str = "ndthreader,knn",
    inputs: str = "sequence,hhm,pssm",
    limit: Limit = None,
    weights: Weights = SHIPPED,
    cache: Cache = CACHE,
) -> None:
    """Accuracy with and without profiles, ExMachina's claims, and our profiles against hhmake's."""
    aligners = caching_aligners(weights, cache, methods.split(","))
    eval.profiles.report(Benchmarks(data, cache), aligners, inputs.split(","), limit)


@app.command()
def neighbours(data: Data, weights: Weights = SHIPPED, cache: Cache = CACHE) -> None:
    """The speed of ExMachina's neighbour search, beside FAISS."""
    from eval.knn_speed import report  # only this command needs FAISS

    report(Benchmarks(data, cache), read_weights(weights))


@app.command()
def peers(
    data: Data,
    pairs: int = 100,
    times: Annotated[int, typer.Option(min=1, help="Also time a library so much larger.")] = 10,
    cache: Cache = CACHE,
) -> None:
    """The speed of aligning and of searching, beside hhalign and hhsearch."""
    benchmarks = Benchmarks(data, cache)
    eval.peer_speed.report_search(benchmarks, times)
    eval.peer_speed.report_pairs(benchmarks, caching_aligners(SHIPPED, cache, METHODS[:2]), pairs)


@app.command()
def scale(
    data: Data,
    structures: Annotated[Path, typer.Option(help="The chains, as files named by id.")],
    size: Annotated[int, typer.Option(help="The library's, in chains.")] = 324_204,
    encoded: Annotated[
        int | None, typer.Option(help="Encode only so many, and copy their summaries.")
    ] = None,
    parts: Annotated[
        str, typer.Option(help="The last two use what the first made.")
    ] = "indexing,queries,sensitivity",
    timed: Annotated[int, typer.Option(help="Queries to time.")] = 4,
    split: Split = "test",
    limit: Limit = 200,
    weights: Weights = SHIPPED,
    cache: Cache = CACHE,
) -> None:
    """Indexing and searching a stand-in for the PDB."""
    stand_in = eval.scale.StandIn(Benchmarks(data, cache), structures, split, size, encoded or size)
    if "indexing" in parts:
        eval.scale.report_indexing(stand_in, weights)
    if "queries" in parts:
        eval.scale.report_queries(stand_in, weights, timed)
    if "sensitivity" in parts:
        eval.scale.report_sensitivity(stand_in, default_aligner(weights, cache), limit or size)


@app.command()
def crf(
    baseline: Annotated[
        Path, typer.Option(help="A Python file that defines a batched `marginals`.")
    ],
) -> None:
    """The alignment layer's speed and memory."""
    from eval.crf_speed import report  # only this command needs parasail

    report(baseline)


@app.command()
def page(length: int = 1000, hits: int = 100) -> None:
    """The size of a large report, and how soon Chromium has drawn it."""
    from eval.page import report  # only this command needs Playwright

    report(length, hits)


@app.command()
def speed(
    lengths: str = "60,150,400,1500",
    jobs: Annotated[str, typer.Option(help="Commands to time.")] = ",".join(eval.speed.JOBS),
    parts: Annotated[
        str, typer.Option(help="The last three need --data.")
    ] = "start,jobs,mixed,peers,neighbours",
    torch: Annotated[
        Path | None, typer.Option(help="A Python with transformers, to time the language model.")
    ] = None,
    data: Annotated[Path | None, typer.Option(help="The folder that holds scope40.")] = None,
    baseline: Annotated[Path | None, typer.Option(help="To run `crf` too.")] = None,
    cache: Cache = CACHE,
) -> None:
    """Every feature, through the command line and Python, cold and warm, beside its peer."""
    sizes = [int(length) for length in lengths.split(",")]
    if "start" in parts:
        eval.speed.report_start()
    if "jobs" in parts:
        eval.speed.report_jobs(sizes, jobs.split(","))
    if torch:
        eval.language_speed.report(torch, sizes)
    if data and "mixed" in parts:
        eval.speed.report_mixed(data, cache)
    if data and "peers" in parts:
        peers(data, cache=cache)
    if data and "neighbours" in parts:
        neighbours(data, cache=cache)
    if baseline:
        crf(baseline)


@app.command()
def training(
    data: Prepared,
    runs: Annotated[
        str, typer.Option(help="Stages with their presets.")
    ] = "drnf:paper,drnf:shipped,ndthreader:shipped",
    length: int = 128,
    steps: int = 5,
    cells: int | None = None,
    precision: Precision = "float32",
) -> None:
    """Pairs a second, the share of the matrix-product peak, and time in the CRF and for data."""
    one_device_a_core()
    chosen: list[Any] = [run.split(":") for run in runs.split(",")]
    schedule = Schedule(steps, cells=cells, precision=precision)
    eval.training_speed.report(Dataset(data), read_weights(SHIPPED), chosen, length, schedule)


@app.command()
def overfit(
    data: Prepared, preset: Preset = "paper", steps: int = 120, max_length: int = 48
) -> None:
    """Train DRNF on ten short pairs, and measure its recall on them."""
    one_device_a_core()
    schedule = Schedule(steps, 1e-3, save_every=-(-steps // 4), batches=2, cells=1)
    eval.overfitting.report(Dataset(data), Choices(preset, max_length), schedule)


if __name__ == "__main__":
    console.run(app, "eval")
