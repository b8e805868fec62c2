"""`python -m eval`."""

from pathlib import Path
from typing import Annotated

import platformdirs
import typer

import eval.accuracy
import eval.ranking
import eval.speed
from eval.benchmarks import Benchmarks
from jaxthread import console
from jaxthread.aligners import SHIPPED
from jaxthread.aligners.drnf import DrnfAligner
from jaxthread.io.weights import read_weights
from train.embeddings import EmbeddingStore

CACHE = platformdirs.user_cache_path("jaxthread") / "eval"

app = console.new_app("Measure jaxthread's accuracy and speed.")

Data = Annotated[Path, typer.Option(help="The folder that holds scope40, malidup and malisam.")]
Cache = Annotated[Path, typer.Option(help="For unpacked archives and language-model features.")]
Weights = Annotated[Path, typer.Option(help="A folder of weights.")]


def caching_aligner(folder: Path, cache: Path) -> DrnfAligner:
    weights = read_weights(folder)
    store = EmbeddingStore(cache / "embeddings", weights.language, weights.projection)
    return DrnfAligner(weights, store)


@app.command()
def accuracy(
    data: Data,
    sets: Annotated[str, typer.Option(help="`val` too.")] = "test,test_profiles,malidup,malisam",
    limit: Annotated[int | None, typer.Option(min=1, help="Only each set's first pairs.")] = None,
    weights: Weights = SHIPPED,
    cache: Cache = CACHE,
) -> None:
    """Recall, precision, alignment TM and F1, beside Needleman-Wunsch and hhalign."""
    benchmarks, aligner = Benchmarks(data, cache), caching_aligner(weights, cache)
    for name in sets.split(","):
        eval.accuracy.report(benchmarks, aligner, name, limit)


@app.command()
def ranking(
    data: Data,
    split: Annotated[str, typer.Option(help="`val` or `test`.")] = "test",
    queries: int = 100,
    weights: Weights = SHIPPED,
    cache: Cache = CACHE,
) -> None:
    """How often the related template comes first."""
    eval.ranking.report(Benchmarks(data, cache), caching_aligner(weights, cache), split, queries)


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
def speed(lengths: str = "150,1000") -> None:
    """Whole jobs through the command line and Python, cold and warm."""
    eval.speed.report([int(length) for length in lengths.split(",")])


if __name__ == "__main__":
    console.run(app, "eval")
