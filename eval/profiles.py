"""What profiles add, ExMachina's claims, and our profiles against hhmake's."""

import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import jax
import numpy as np

from eval.accuracy import MEASURES, area_under_curve, measures
from eval.benchmarks import Benchmarks, Case, Target
from eval.peers import hhalign
from eval.tables import print_table
from jaxthread.aligners.knn import KnnAligner, Neighbours
from jaxthread.aligners.networks import NetworkAligner
from jaxthread.aligners.pairing import align_proteins
from jaxthread.features.profile import effective_sequences, with_profile_of
from jaxthread.io.sources import as_query, as_template
from train.knn import band

AUC_PAIRS = 20
MSAS = 20
DEEP_ROWS = 50_000


def cell_auc(aligner: KnnAligner, benchmarks: Benchmarks, case: Case) -> list[float]:
    """Among the cells near the reference path, as in training, and among all."""
    query, template = benchmarks.profiled(case)
    sides = aligner.encode_queries([query])[0], aligner.encode_templates([template])[0]
    shares = jax.jit(Neighbours.shares, static_argnums=0)(
        aligner.score, aligner.variables.here(), *(s.encoding.vectors for s in sides)
    )
    scores = np.asarray(shares)[: len(query), : len(template)]
    near, labels = band(case.reference, (len(query), len(template)), aligner.config.window // 2)
    matched = np.zeros(scores.shape, bool)
    matched[*case.reference.T] = True
    return [
        area_under_curve(scores[*near.T], labels),
        area_under_curve(scores.ravel(), matched.ravel()),
    ]


def report_exmachina(benchmarks: Benchmarks, aligner: KnnAligner, cases: list[Case]) -> None:
    folder = benchmarks.unpacked("formats/files") / "exmachina_example"
    target = Target.of(as_template(folder / "d1qg3a1.ent"), as_query(folder / "d1qg3a1.mtx"))
    template = as_template(folder / "d1va9a1.ent", profile=folder / "d1va9a1.mtx")
    (alignment,) = align_proteins(aligner, [target.query], [template])
    areas = np.mean([cell_auc(aligner, benchmarks, case) for case in cases[:AUC_PAIRS]], axis=0)
    header = ["cell AUC near the path", "over all cells", "alignment TM of d1qg3a1 on d1va9a1"]
    print_table("ExMachina", header, [[*areas, target.alignment_tm(alignment)]])


def report_hhmake(benchmarks: Benchmarks) -> None:
    files, rows = sorted(benchmarks.unpacked("homstrad/msas").glob("*.a3m"))[:MSAS], []
    with TemporaryDirectory() as name:
        for path in files:
            made = Path(name) / "made.hhm"
            subprocess.run(["hhmake", "-i", path, "-o", made, "-v", "0"], check=True)
            ours = as_query(path)
            theirs = with_profile_of(ours, as_query(made))
            both = [protein.profile for protein in (ours, theirs) if protein and protein.profile]
            rows.append(
                [
                    np.corrcoef([p.frequencies.ravel() for p in both])[0, 1],
                    np.corrcoef([p.log_odds.ravel() for p in both])[0, 1],
                    *(effective_sequences(p.frequencies) for p in both),
                ]
            )
        text = as_query(files[0]).a3m or ""
        (Path(name) / "deep.a3m").write_text(text * -(-DEEP_ROWS // text.count(">")))
        start = time.perf_counter()
        deep = as_query(Path(name) / "deep.a3m")
    header = [
        "correlation of frequencies",
        "of log-odds",
        "our Neff",
        "hhmake's",
        f"seconds for {DEEP_ROWS:,} rows of {len(deep)}",
    ]
    print_table(
        f"Profiles from {len(files)} MSAs",
        header,
        [[*np.mean(rows, axis=0), time.perf_counter() - start]],
    )


def report_methods(
    benchmarks: Benchmarks,
    aligners: Mapping[str, NetworkAligner],
    cases: Sequence[Case],
    inputs: Sequence[str],
) -> None:
    evidence = {
        "sequence": [(case.sequence(), case.template) for case in cases],
        "hhm": [benchmarks.profiled(case) for case in cases],
        "pssm": [benchmarks.profiled(case, ".pssm") for case in cases],
    }

    def rows() -> Iterator[list[object]]:
        for (method, aligner), kind in product(aligners.items(), inputs):
            queries, templates = zip(*evidence[kind], strict=True)
            found = (a.pairs for a in align_proteins(aligner, queries, templates))
            yield [method, kind, *measures(found, cases).mean(0)]
        found = (hhalign(*benchmarks.hhm_files(case)) for case in cases)
        yield ["hhalign", "hhm", *measures(found, cases).mean(0)]

    print_table(
        f"{len(cases)} pairs with profiles",
        ["method", "from", *MEASURES],
        rows(),
    )


def report(
    benchmarks: Benchmarks,
    aligners: Mapping[str, NetworkAligner],
    inputs: Sequence[str],
    limit: int | None,
) -> None:
    cases = benchmarks.cases("test_profiles")[:limit]
    report_methods(benchmarks, aligners, cases, inputs)
    if isinstance(knn := aligners.get("knn"), KnnAligner):
        report_exmachina(benchmarks, knn, cases)
    report_hhmake(benchmarks)
