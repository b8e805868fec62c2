"""What a domain's model loses inside a long chain, and whether the model says what is unknown."""

import numpy as np

from eval.accuracy import aligned
from eval.benchmarks import Benchmarks
from eval.context import TAGS, in_chains
from eval.tables import print_table
from jaxthread.aligners.loading import ndthreader_of
from jaxthread.aligners.networks import NetworkAligner
from jaxthread.library.cascade import searching
from jaxthread.library.ranking import for_modelling
from jaxthread.library.store import Source, open_library
from jaxthread.modelling.builder import Builder
from jaxthread.modelling.doubt import LARGEST_ERROR
from jaxthread.modelling.measures import aligned_errors, lddt
from jaxthread.values.model import Model

OTHER_DOMAINS = 2
LINKER_LENGTH = 18


def scores(model: Model, own: slice, native: np.ndarray) -> list[float]:
    assert model.pae is not None
    trace = model.alpha_carbons[own]
    true, predicted = lddt(trace, native).mean(), model.confidence[own].mean()
    errors = aligned_errors(trace, native).clip(max=LARGEST_ERROR)
    return [true, predicted, abs(predicted - true), errors.mean(), model.pae[own, own].mean()]


def report(benchmarks: Benchmarks, aligner: NetworkAligner, split: str, limit: int | None) -> None:
    """The chain is searched against the one template, as `thread` would."""
    (cases, chains), builder = (
        in_chains(benchmarks, split, limit, OTHER_DOMAINS),
        Builder(ndthreader_of(aligner)),
    )
    alone, inside, between = [], [], []
    for case, alignment, (query, start) in zip(cases, aligned(aligner, cases), chains, strict=True):
        native, own = case.query.alpha_carbons, slice(start, start + len(case.query))
        alone.append(scores(builder.build([alignment]), slice(None), native))
        with open_library(None) as library:
            library.add(Source("", case.template.name, "", ""), [case.template])
            with searching(aligner, library, 0) as search:
                model = builder.build(for_modelling(search.hits(query)))
        inside.append(scores(model, own, native))
        foreign = np.arange(len(query)) >= max(map(len, TAGS))
        foreign[max(0, own.start - LINKER_LENGTH) : own.stop + LINKER_LENGTH] = False
        assert model.pae is not None
        between.append(model.pae[own, foreign].mean())
    lost = np.array(inside)[:, 0] - np.array(alone)[:, 0]
    print_table(
        f"{split}: {len(cases)} domains, and chains of {np.mean([len(q) for q, _ in chains]):.0f}",
        ["query", "lDDT", "predicted", "error of its mean", "aligned error", "PAE"],
        [["the domain", *np.mean(alone, 0)], ["the chain", *np.mean(inside, 0)]],
    )
    print_table(
        "Inside the chain",
        ["change in lDDT", "its standard error", "its median", "PAE to the other domains", "least"],
        [
            [
                lost.mean(),
                lost.std() / len(lost) ** 0.5,
                np.median(lost),
                np.mean(between),
                min(between),
            ]
        ],
    )
