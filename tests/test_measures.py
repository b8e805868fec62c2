import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from jaxthread import gdt_ts, lddt, tm_score
from jaxthread.io.coordinates import write_chain
from train.references import tm_align


@pytest.fixture(scope="module")
def paired(dehydrogenases):
    query, template = dehydrogenases
    rows, columns = tm_align(query, template).matches().T
    return template.alpha_carbons[columns], query.alpha_carbons[rows]


def test_tm_score_is_tm_aligns(dehydrogenases, paired):
    query, template = dehydrogenases
    assert tm_score(*paired, len(query)) == pytest.approx(
        tm_align(query, template).tm_query, abs=2e-3
    )
    assert tm_score(-query.alpha_carbons, query.alpha_carbons) < 0.5


@pytest.mark.skipif(not shutil.which("TMscore"), reason="needs TMscore, from Debian's tm-align")
def test_against_the_tmscore_program(dehydrogenases, paired, piece, tmp_path):
    files = tmp_path / "model.pdb", tmp_path / "native.pdb"
    for path, trace in zip(files, paired, strict=True):
        write_chain(path, replace(piece(dehydrogenases[0], 0, len(trace)), alpha_carbons=trace))
    report = subprocess.run(["TMscore", *files], capture_output=True, text=True, check=True).stdout
    theirs = [
        float(re.search(rf"{name} *= *([\d.]+)", report)[1])
        for name in ("TM-score", "GDT-TS-score")
    ]
    assert tm_score(*paired) == pytest.approx(theirs[0], abs=2e-3)
    assert gdt_ts(*paired) == pytest.approx(theirs[1], abs=0.015)


def test_gdt_and_lddt_of_a_chain_with_one_part_moved():
    native = np.column_stack([5.0 * np.arange(8), np.arange(8) % 2, np.arange(8) % 3 / 10])
    model = native + np.outer(np.arange(8) >= 6, [3, 0, 0])
    # Residue 5 has 3, 4, 6 and 7 within 15 angstroms, and the last two are out by about 3.
    assert lddt(model, native)[[0, 5]].tolist() == [1, (1 + 1 + 1 / 4 + 1 / 4) / 4]
    assert gdt_ts(native + np.outer(np.arange(8) >= 6, [30, 0, 0]), native) == 0.75
