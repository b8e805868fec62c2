"""Alignment accuracy against structural references. Each measure is per pair, then averaged."""

import logging
import shutil
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
from scipy.stats import mannwhitneyu

from eval.benchmarks import CURATED_SETS, Benchmarks, Case
from eval.peers import hhalign, needleman_wunsch
from eval.tables import print_table
from jaxthread.aligners.pairing import Aligner, align_proteins
from jaxthread.values.alignment import Alignment
from train.tables import is_right

MEASURES = ("recall", "precision", "alignment TM")
LONG = 208
TM_BINS = (0.45, 0.55, 0.65, 0.8, 1.0)

log = logging.getLogger(__name__)


def recall_precision_f1(found: np.ndarray, reference: np.ndarray) -> list[float]:
    right = is_right(found, reference).sum()
    return [
        right / len(reference),
        right / max(1, len(found)),
        2 * right / (len(found) + len(reference)),
    ]


def measures(alignments: Iterable[np.ndarray], cases: Sequence[Case]) -> np.ndarray:
    """`MEASURES` for each pair."""
    return np.array(
        [
            [*recall_precision_f1(found, case.reference)[:2], case.alignment_tm(found)]
            for found, case in zip(alignments, cases, strict=True)
        ]
    )


def calibration_error(predicted: np.ndarray, happened: np.ndarray) -> float:
    """The mean gap between probability and frequency, over ten equal bins."""
    bins = (predicted * 10).astype(int).clip(max=9)
    return float(abs(np.bincount(bins, predicted - happened)).sum() / len(predicted))


def report_scope(name: str, cases: Sequence[Case], methods: dict[str, list[np.ndarray]]) -> None:
    tm = np.array([case.tm for case in cases])
    groups = {f"{low}-{high}": (tm > low) & (tm <= high) for low, high in pairwise(TM_BINS)}
    longer = np.array([max(len(case.query), len(case.template)) > LONG for case in cases])
    groups[f"over {LONG} residues"] = longer
    groups |= {"new folds": np.array([case.new_fold for case in cases]), "all": tm > 0}
    groups = {
        f"{label} ({chosen.sum()})": chosen for label, chosen in groups.items() if chosen.any()
    }
    rows = []
    for method, alignments in methods.items():
        for measure, column in zip(MEASURES, measures(alignments, cases).T, strict=True):
            rows.append([measure, method, *(column[chosen].mean() for chosen in groups.values())])
    rows.sort(key=lambda row: row[0], reverse=True)
    print_table(f"{name}, by the pair's TM-score", ["measure", "method", *groups], rows)


def report_curated(name: str, cases: Sequence[Case], methods: dict[str, list[np.ndarray]]) -> None:
    def f1(alignments: list[np.ndarray], reference: str) -> float:
        pairs = zip(alignments, cases, strict=True)
        return float(np.mean([recall_precision_f1(a, getattr(c, reference))[2] for a, c in pairs]))

    rows = (
        [method, f1(found, "core"), f1(found, "reference")] for method, found in methods.items()
    )
    print_table(f"{name} ({len(cases)} pairs)", ["method", "F1, core", "F1, all columns"], rows)


def area_under_curve(scores: np.ndarray, happened: np.ndarray) -> float:
    return float(
        mannwhitneyu(scores[happened], scores[~happened]).statistic
        / happened.sum()
        / (~happened).sum()
    )


def report_estimates(name: str, cases: Sequence[Case], ours: dict[str, list[Alignment]]) -> None:
    def row(method: str) -> list[object]:
        both = list(zip(ours[method], cases, strict=True))
        confidence = np.concatenate([alignment.confidence for alignment, _ in both])
        right = np.concatenate([is_right(a.pairs, case.reference) for a, case in both])
        errors = [a.expected_tm - case.alignment_tm(a.pairs) for a, case in both]
        return [
            method,
            calibration_error(confidence, right),
            area_under_curve(confidence, right),
            np.abs(errors).mean(),
        ]

    header = ["calibration error of the confidence", "its AUC", "mean error of the expected TM"]
    print_table(f"{name}, estimates", ["method", *header], map(row, ours))


def aligned(aligner: Aligner, cases: Sequence[Case]) -> list[Alignment]:
    return align_proteins(
        aligner, [case.sequence() for case in cases], [case.template for case in cases]
    )


def report(
    benchmarks: Benchmarks, aligners: Mapping[str, Aligner], name: str, limit: int | None
) -> None:
    cases = benchmarks.cases(name)[:limit]
    ours = {method: aligned(aligner, cases) for method, aligner in aligners.items()}
    methods = {method: [a.pairs for a in alignments] for method, alignments in ours.items()}
    methods["Needleman-Wunsch"] = [
        needleman_wunsch(c.query.sequence, c.template.sequence) for c in cases
    ]
    if name == "test_profiles" and shutil.which("hhalign"):
        files = [benchmarks.hhm_files(case) for case in cases]
        with ThreadPoolExecutor(2) as pool:
            methods["hhalign"] = list(pool.map(hhalign, *zip(*files, strict=True)))
    elif name == "test_profiles":
        log.warning("hhalign is left out: install HH-suite (Debian's hhsuite)")
    if name in CURATED_SETS:
        report_curated(name, cases, methods)
    else:
        report_scope(name, cases, methods)
        report_estimates(name, cases, ours)
