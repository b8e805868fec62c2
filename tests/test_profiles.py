import gzip
import shutil
import subprocess

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import jaxthread
from jaxthread import InputError
from jaxthread.features.profile import substitutions, weighted_frequencies
from jaxthread.io.coordinates import write_chain
from jaxthread.io.hhr import read_hhr
from jaxthread.io.sources import as_queries, as_query, as_template
from jaxthread.library.indexing import templates_at
from jaxthread.nets.knn import Cells, neighbour_counts
from jaxthread.values.proteins import AMINO_ACIDS, residue_indices

A3M = ">q\nMKTAY\n>a\nMRggTA-\n>b\n-KSAW\n"
HHR = """Query         q
Match_columns 70
Searched_HMMs 3000

 No Hit                             Prob E-value P-value  Score    SS Cols Query HMM  Template HMM
  1 1A7G_E regulatory protein       90.0 3.8E-02  0.0047   16.2   0.0   22    7-28     10-31  (82)
  2 9XYZ_A not in the folder         6.4 4.7E+02  0.0058   18.0   0.0   20   11-30     32-51  (97)
  3 1a8o_A capsid                    6.3 4.7E+02  0.0059   17.3   0.0   20   11-30     26-45  (70)

No 1
>1A7G_E regulatory protein
"""


def simulated(sequence, rows=200):
    """An a3m of relatives that have drifted from `sequence` as BLOSUM62 would have them."""
    rng, bounds = np.random.default_rng(0), substitutions()[1].cumsum(1)[residue_indices(sequence)]
    drawn = (rng.random((rows, len(sequence), 1)) > bounds[:, :-1]).sum(-1)
    kept = np.where(rng.random(drawn.shape) < 0.3, residue_indices(sequence), drawn)
    relatives = ("".join(AMINO_ACIDS[i] for i in row) for row in kept)
    return "".join(f">s{i}\n{row}\n" for i, row in enumerate([sequence, *relatives]))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("q.a3m", "#5\t1\r\n>ss_pred\r\nCHHHC\r\n>ss_conf\r\n99999\r\n" + A3M + "\0"),
        ("q.A3M.gz", A3M),
        ("q.a2m", ">q\nMK..TAY\n>a\nMRggTA-\n>b\n-K..SAW\n"),
        ("q.fasta", ">q\nmk--tay\n>a\nmrgg\nta-\n\n>b\n-k--saw\n"),
        (
            "q.txt",
            "# STOCKHOLM 1.0\n\nq MK..\na MRgg\nb -K..\n#=GC RF x\n\nq TAY\na TA-\nb SAW\n//\n",
        ),
    ],
)
def test_one_alignment_reads_alike_in_every_format(tmp_path, name, text):
    (tmp_path / name).write_bytes(gzip.compress(text.encode()) if "gz" in name else text.encode())
    (query,) = as_queries(tmp_path / name)
    assert (query.name, query.sequence, query.a3m) == ("q", "MKTAY", A3M)
    assert query.profile.frequencies[3].tolist() == np.eye(20)[0].tolist()
    assert_array_equal(
        query.profile.log_odds, as_query(">q\nMK--TAY\n>a\nMRGGTA-\n>b\n-K--SAW").profile.log_odds
    )


def test_copies_of_a_sequence_share_its_weight():
    rows = np.array([[0, 1, 2]] * 9 + [[3, 4, 5]])
    assert_allclose(weighted_frequencies(rows)[0, [0, 3]], 0.5)


def test_hhm_and_pssm_columns_are_put_in_our_order(tmp_path):
    state = "C 1    1000\t1000\t" + "*\t" * 18 + "1\n       0\t*\t*\t*\t*\t*\t*\t1000\t0\t0"
    letters = "\t".join(sorted(AMINO_ACIDS))
    (tmp_path / "p.hhm").write_text(
        f"HHsearch 1.5\n#\nHMM    {letters}\n M->M\n 0\n{state}\n\n//\n"
    )
    row = "1 C " + " -1-10" * 10 + "  50   0   0   0  50" + "   0" * 15 + "  1.44 0.73"
    (tmp_path / "p.mtx").write_text(
        f"\nLast position-specific\n  {'  '.join(AMINO_ACIDS * 2)}\n{row}\n\n   K   Lambda\n"
    )
    for name in ("p.hhm", "p.mtx"):
        protein = as_query(tmp_path / name)
        assert (protein.sequence, protein.profile.frequencies[0, :5].tolist()) == (
            "C",
            [0.5, 0, 0, 0, 0.5],
        )


@pytest.mark.skipif(not shutil.which("hhmake"), reason="needs HH-suite")
def test_frequencies_are_close_to_hhmakes(capsid, tmp_path):
    (tmp_path / "q.a3m").write_text(simulated(capsid.sequence))
    subprocess.run(["hhmake", "-i", "q.a3m", "-o", "q.hhm", "-diff", "0"], cwd=tmp_path, check=True)
    assert_allclose(
        *(as_query(tmp_path / n).profile.frequencies for n in ("q.a3m", "q.hhm")), atol=0.03
    )


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("q.a3m", ">q\nMKTAY\n>a\nMKT\n", "a has 3 columns"),
        ("q.a3m", "#5,7\t1,1\n" + A3M, "complex"),
        ("q.hhm", A3M, "not one whole HH-suite"),
        ("q.pssm", A3M, "not a whole ASCII PSSM"),
        ("q.sto", "# STOCKHOLM 1.0\nq MKT\na MK\n//\n", "not one Stockholm"),
    ],
)
def test_a_bad_profile_names_the_file_and_the_cause(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        as_query(tmp_path / name)


def test_a_profile_is_mapped_onto_its_structure_and_refused_for_another(
    capsid, dehydrogenases, tmp_path
):
    write_chain(tmp_path / "t.pdb", capsid)
    (tmp_path / "t.a3m").write_text(simulated("HHHHHH" + capsid.sequence[:60]))
    with templates_at(tmp_path) as library:
        stored = library.template(*library.entries())
    assert_array_equal(
        stored.profile.log_odds[:60], as_query(tmp_path / "t.a3m").profile.log_odds[6:]
    )
    assert not stored.profile.log_odds[60:].any()
    with pytest.raises(InputError, match="profile of s0, another protein than 1HYH"):
        as_template(dehydrogenases[0], profile=tmp_path / "t.a3m")


def test_a_deep_alignment_is_evidence_and_a_shallow_one_changes_nothing(capsid, tmp_path):
    for name, rows in (("deep", 200), ("shallow", 1)):
        (tmp_path / f"{name}.a3m").write_text(simulated(capsid.sequence, rows))
    plain, shallow = (
        jaxthread.align(q, capsid) for q in (capsid.sequence, tmp_path / "shallow.a3m")
    )
    deep = jaxthread.align(tmp_path / "deep.a3m", capsid, template_profile=tmp_path / "deep.a3m")
    assert shallow.score == plain.score != deep.score
    assert_array_equal(deep.pairs, plain.pairs)


@pytest.mark.parametrize("deep", [True, False])
def test_knn_aligns_with_profiles_or_without(capsid, piece, tmp_path, deep):
    (tmp_path / "p.a3m").write_text(simulated(capsid.sequence))
    query, profile = (tmp_path / "p.a3m",) * 2 if deep else (capsid.sequence, None)
    found = jaxthread.align(query, piece(capsid, 8, 70), template_profile=profile, method="knn")
    assert (found.pairs @ [1, -1] == 8).sum() > 55


def test_knn_counts_nearly_the_true_neighbours():
    rng, wanted = np.random.default_rng(0), 400
    rows, columns, query, template = (
        rng.normal(size=(n, 100)).astype(np.float32) for n in (8192, 8192, 6, 8)
    )
    labels = (rows[:, 0] + columns[:, 0] > 0.5).astype(np.int16)
    taken, matches = jax.jit(neighbour_counts, static_argnums=3)(
        Cells(rows, columns, labels), query, template, wanted
    )
    squares = cdist(query, rows, "sqeuclidean")[:, None] + cdist(template, columns, "sqeuclidean")
    assert_allclose(matches / taken, labels[np.argsort(squares)[..., :wanted]].mean(-1), atol=0.03)
    assert (np.minimum(taken, wanted) / wanted).mean() > 0.93


def test_realign_ranks_another_programs_hits(command, capsid, examples, tmp_path):
    (tmp_path / "hits.hhr").write_text(HHR, newline="\r\n")
    assert read_hhr(tmp_path / "hits.hhr") == (70, 3000, ["1A7G_E", "9XYZ_A", "1a8o_A"])
    _, output, messages = command(
        "realign", capsid.sequence, tmp_path / "hits.hhr", examples / "templates"
    )
    assert [line.split("\t")[1] for line in output.splitlines()] == ["template", "1a8o_A", "1A7G_E"]
    assert "1 of 3 hits: '9XYZ_A'" in messages
