"""What each part of NDThreader adds, and how good the distogram is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eval.accuracy import MEASURES, measures
from eval.benchmarks import Case
from eval.tables import print_table
from jaxthread import crf
from jaxthread.aligners.admm import AdmmAligner, Alternation
from jaxthread.aligners.loading import ndthreader_of
from jaxthread.aligners.networks import NetworkAligner
from jaxthread.aligners.pairing import align_proteins
from jaxthread.features.geometry import alpha_and_beta
from jaxthread.features.inputs import query_inputs
from jaxthread.nets.contacts import BETA
from jaxthread.nets.pairs import Scored
from jaxthread.runtime.padding import padded_size
from jaxthread.values.distances import CONTACT_BINS, Distogram
from jaxthread.values.proteins import Protein
from train.distogram import contact_precision

AT_ONCE = 50


@dataclass(frozen=True)
class WithoutRefiner(Alternation):
    def __call__(
        self, variables: Any, query: Any, template: Any, constraints: crf.Options
    ) -> Scored:
        objective, matches = self.first_alignment(variables, query, template, constraints)
        only: crf.Options = {**objective.options, "force": matches > 0, "forbid": matches == 0}
        return Scored(objective.scores, only, objective.scores, matches, matches.sum((1, 2)))


def admm_alone(aligner: NetworkAligner, **changes: float) -> NetworkAligner:
    alone = AdmmAligner(aligner.weights, aligner.language)
    alone.second = ndthreader_of(aligner)
    alone.score = WithoutRefiner(alone.first.model, alone.second.model, **changes)
    return alone


def with_true_distances(case: Case) -> Protein:
    betas = alpha_and_beta(case.query.alpha_carbons)[:, BETA]
    return replace(case.sequence(), distances=Distogram.of_points(betas))


def measure(aligner: NetworkAligner, cases: Sequence[Case], native: bool = False) -> list[float]:
    found = []
    for start in range(0, len(cases), AT_ONCE):
        chosen = cases[start : start + AT_ONCE]
        queries = [with_true_distances(c) if native else c.sequence() for c in chosen]
        found += [a.pairs for a in align_proteins(aligner, queries, [c.template for c in chosen])]
    return list(measures(found, cases).mean(0))


def report(aligners: dict[str, NetworkAligner], name: str, cases: Sequence[Case]) -> None:
    variants = {
        "DRNF": (aligners["drnf"], False),
        "with ADMM": (admm_alone(aligners["admm"]), False),
        "with ADMM and the refiner in turn": (aligners["admm"], False),
        "end to end": (aligners["ndthreader"], False),
        "end to end, true distances": (aligners["ndthreader"], True),
    }
    print_table(
        f"{name}: {len(cases)} pairs",
        ["aligner", *MEASURES],
        (
            [label, *measure(aligner, cases, native)]
            for label, (aligner, native) in variants.items()
        ),
    )

    reader, precisions = ndthreader_of(aligners["ndthreader"]), []
    for case in {case.query.name: case for case in cases}.values():
        ((_, embedding),) = reader.language.embed([case.query.sequence], reader.weights.projection)
        assert embedding.attention is not None
        inputs = query_inputs(case.sequence(), embedding, padded_size(len(case.query)))
        predicted = reader.distogram(case.sequence(), inputs).distogram
        ours = np.asarray(predicted)[..., :CONTACT_BINS].sum(-1)
        betas = alpha_and_beta(case.query.alpha_carbons)[:, BETA]
        precisions.append(
            [contact_precision(m, betas) for m in (ours, embedding.attention[..., 0])]
        )
    print_table(
        f"Precision of the top L long-range contacts, over {len(precisions)} queries",
        ["distogram", "ESM-2's contact head"],
        [np.mean(precisions, axis=0).tolist()],
    )
