"""How good the 3D models are: against the native structure, and as chemistry."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from eval.accuracy import aligned
from eval.benchmarks import Benchmarks, Case, Target
from eval.tables import print_table
from jaxthread.aligners.loading import ndthreader_of
from jaxthread.aligners.networks import NetworkAligner
from jaxthread.aligners.pairing import align_proteins
from jaxthread.features.aligned_template import torsions_of
from jaxthread.io.structure import read_template
from jaxthread.library.cascade import searching
from jaxthread.library.ranking import for_modelling
from jaxthread.library.store import open_library
from jaxthread.modelling.builder import Builder
from jaxthread.modelling.measures import distance_matrix, gdt_ts, lddt, tm_score
from jaxthread.values.alignment import Alignment
from jaxthread.values.model import Model
from train.tables import read_table

PEPTIDE_BOND = 1.329
CELL = 10
"""Degrees, in the Ramachandran plot."""
ALLOWED_SHARE = 0.995
AT_ONCE = 20


def straight_lines(alignment: Alignment) -> np.ndarray:
    """The baseline: the template's C-alphas, with lines across the gaps."""
    rows, columns = alignment.pairs.T
    copied = alignment.template.alpha_carbons[columns]
    return np.column_stack([np.interp(range(len(alignment.query)), rows, x) for x in copied.T])


class Ramachandran:
    """The cells that hold all but 0.5% of DSSP's torsions, for glycine and for the rest."""

    def __init__(self, benchmarks: Benchmarks) -> None:
        domains, counts = benchmarks.domains(), np.zeros((2, 360 // CELL, 360 // CELL))
        for row in read_table(benchmarks.data / "scope40/dssp.tsv.xz", "id", "phi", "psi"):
            angles = np.array([row[name].split(",") for name in ("phi", "psi")], float).T
            if len(sequence := domains[row["id"]]["sequence"]) == len(angles):
                np.add.at(counts, self.cells(sequence, np.where(angles == 360, np.nan, angles)), 1)
        ranked = -np.sort(-counts.reshape(2, -1))
        last = (ranked.cumsum(1) < ALLOWED_SHARE * ranked.sum(1, keepdims=True)).sum(1)
        self.allowed = counts >= ranked[[0, 1], last][:, None, None]

    @staticmethod
    def cells(sequence: str, degrees: np.ndarray) -> tuple[np.ndarray, ...]:
        known = np.isfinite(degrees).all(1)
        glycine = np.array(list(sequence))[known] == "G"
        return glycine.astype(int), *(degrees[known] % 360 // CELL).astype(int).T % (360 // CELL)

    def share(self, model: Model) -> float:
        return float(
            self.allowed[
                self.cells(model.sequence, np.degrees(torsions_of(model.as_template())))
            ].mean()
        )


def report_chemistry(models: Sequence[Model], plot: Ramachandran) -> None:
    bonds, closest, inverted = [], [], 0
    for model in models:
        n, ca, c, _, cb = model.atoms.swapaxes(0, 1)
        bonds.append(abs(np.linalg.norm(n[1:] - c[:-1], axis=1) - PEPTIDE_BOND).max())
        closest.append(distance_matrix(ca)[np.triu_indices(len(ca), 2)].min())
        inverted += ((np.cross(n - ca, c - ca) * (cb - ca)).sum(1) < 0).sum()
    allowed = [plot.share(model) for model in models]
    print_table(
        f"Chemistry of {len(models)} models",
        [
            "worst peptide bond error",
            "D residues",
            "closest C-alphas",
            "allowed torsions",
            "in the worst model",
        ],
        [[max(bonds), inverted, min(closest), np.mean(allowed), min(allowed)]],
    )


def report_pairs(
    benchmarks: Benchmarks, aligner: NetworkAligner, name: str, limit: int | None
) -> None:
    cases, builder = benchmarks.cases(name)[:limit], Builder(ndthreader_of(aligner))
    models: list[Model] = []
    for start in range(0, len(cases), AT_ONCE):
        models += [builder.build([a]) for a in aligned(aligner, cases[start : start + AT_ONCE])]

    def scores(model: Model, case: Case) -> list[float]:
        (alignment,), trace, native = (
            model.alignments,
            model.alpha_carbons,
            case.query.alpha_carbons,
        )
        measured = lddt(trace, native)
        tms = [tm_score(points, native) for points in (straight_lines(alignment), trace, -trace)]
        error = abs(model.confidence - measured).mean()
        return [
            case.alignment_tm(alignment.pairs),
            *tms[:2],
            gdt_ts(trace, native),
            measured.mean(),
            error,
            tms[2] > tms[1],
        ]

    values, tm = np.array(list(map(scores, models, cases))), np.array([case.tm for case in cases])
    groups = {
        "all": tm > 0,
        "template over 0.8": tm > 0.8,
        "new folds": np.array([c.new_fold for c in cases]),
    }
    print_table(
        f"{name}: models on one template",
        [
            "pairs",
            "alignment TM",
            "straight lines",
            "model TM",
            "GDT-TS",
            "lDDT",
            "error of the predicted lDDT",
            "mirror image is closer",
        ],
        (
            [f"{label} ({some.sum()})", *values[some].mean(0)]
            for label, some in groups.items()
            if some.any()
        ),
    )
    report_chemistry(models, Ramachandran(benchmarks))


def report_several(
    benchmarks: Benchmarks, aligner: NetworkAligner, name: str, limit: int | None
) -> None:
    """For the queries that have three partners or more among the pairs."""
    partners, builder = defaultdict(list), Builder(ndthreader_of(aligner))
    for case in benchmarks.cases(name):
        partners[case.query].append(case.template)
        partners[case.template].append(case.query)
    scores = []
    for native in [query for query, templates in partners.items() if len(templates) >= 3][:limit]:
        target = Target.of(native)
        found = align_proteins(aligner, [target.query] * len(partners[native]), partners[native])
        found.sort(key=lambda alignment: -alignment.score)
        scores.append([target.model_tm(builder.build(found[:n]).alpha_carbons) for n in (1, 3)])
    one, three = np.transpose(scores)
    print_table(
        f"{name}: model TM of {len(scores)} queries",
        ["best-ranked template", "three templates", "share that gain"],
        [[one.mean(), three.mean(), (three > one).mean()]],
    )


def report_examples(benchmarks: Benchmarks, aligner: NetworkAligner, own: int) -> None:
    builder, folder = (
        Builder(ndthreader_of(aligner)),
        benchmarks.unpacked("formats/files") / "exmachina_example",
    )
    query, template = (read_template(folder / f"{name}.ent") for name in ("d1qg3a1", "d1va9a1"))
    natives = [case.query for case in benchmarks.cases("malidup")[:own]]
    scores = []
    for native, structure in [(query, template), *zip(natives, natives, strict=True)]:
        target = Target.of(native)
        (alignment,) = align_proteins(aligner, [target.query], [structure])
        scores.append(
            [
                target.alignment_tm(alignment),
                target.model_tm(builder.build([alignment]).alpha_carbons),
            ]
        )
    rows = [
        ["d1qg3a1 on d1va9a1", *scores[0]],
        [f"{own} proteins on their own structures", *np.mean(scores[1:], axis=0)],
    ]
    print_table("Special cases", ["job", "alignment TM", "model TM"], rows)


def report_cameo(
    benchmarks: Benchmarks, aligner: NetworkAligner, limit: int | None, shortlist: int
) -> None:
    """The whole job, from each chain's full sequence, with every SCOPe domain as the library."""
    builder, scores = Builder(ndthreader_of(aligner)), []
    with (
        open_library(benchmarks.library("all")) as library,
        searching(aligner, library, shortlist) as search,
    ):
        for target in benchmarks.cameo()[:limit]:
            hits = search.hits(target.query, top=100)
            five, model = (
                [target.alignment_tm(hit.alignment) for hit in hits[:5]],
                builder.build(for_modelling(hits)),
            )
            scores.append(
                [hits[0].probability, five[0], max(five), target.model_tm(model.alpha_carbons)]
            )
    values = np.array(scores)
    groups = {"all": values[:, 0] >= 0, "first hit given 0.9": values[:, 0] >= 0.9}
    print_table(
        "CAMEO chains",
        ["chains", "alignment TM, first hit", "best of five", "model TM"],
        (
            [f"{label} ({some.sum()})", *values[some, 1:].mean(0)]
            for label, some in groups.items()
            if some.any()
        ),
    )
