"""What an expert can ask of an alignment."""

import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxthread
from jaxthread import InputError
from jaxthread.features.geometry import alpha_and_beta
from jaxthread.io.coordinates import write_chain
from jaxthread.io.distances import read_distances
from jaxthread.io.structure import read_template
from jaxthread.values.distances import BINS, Distogram
from jaxthread.values.proteins import Protein
from train.references import tm_align
from train.tables import is_right

PEPTIDE = Protein(name="q", sequence="MKTAYIAK")


@pytest.fixture(scope="module")
def remote(dehydrogenases, piece):
    return tuple(piece(protein, 0, 90) for protein in dehydrogenases)


def test_a_cut_keeps_the_confident_pairs(remote):
    query, template = remote
    whole, cut, none = (jaxthread.align(query.sequence, template, cut=c) for c in (0, 0.7, 1))
    assert cut.pairs.tolist() == whole.pairs[whole.confidence >= 0.7].tolist()
    assert len(whole.pairs) > len(cut.pairs) > len(none.pairs) == 0
    assert cut.probability == whole.probability


def test_global_viterbi_holds_an_anchor_that_it_would_not_choose(command, capsid, examples):
    options = ["--decoder", "viterbi", "--ends", "global", "--anchor", "31:184", "--format", "json"]
    _, output, _ = command("align", capsid.sequence, examples / "templates/1A8O.pdb.gz", *options)
    found = json.loads(output)
    assert found["confidence"][found["pairs"].index([30, 33])] == 1
    assert (found["pairs"][0], found["pairs"][-1]) == ([0, 0], [69, 69])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"anchors": [(5, 9), (8, 3)]}, "cross"),
        ({"anchors": [(5, 70)]}, "outside"),
        ({"anchors": (5, 7)}, "pairs of whole numbers"),
        ({"cut": 50}, "from 0 to 1"),
        ({"decoder": "best"}, "maxacc or viterbi"),
    ],
)
def test_bad_options_are_named(capsid, options, cause):
    with pytest.raises(InputError, match=cause):
        jaxthread.align(capsid.sequence, capsid, **options)


def test_each_copy_of_a_repeat_is_found(capsid):
    hits = jaxthread.align_repeats(capsid.sequence + "GSGSG" + capsid.sequence, capsid)
    assert sorted(np.median(hit.pairs @ [1, -1]) for hit in hits) == [0, 75]


def test_the_querys_own_distances_are_believed(remote, dehydrogenases, tmp_path):
    query, template = remote
    write_chain(tmp_path / "right.cif", query)
    write_chain(
        tmp_path / "wrong.cif",
        replace(query, alpha_carbons=dehydrogenases[0].alpha_carbons[180:270]),
    )
    right, wrong = (
        jaxthread.align(query.sequence, template, distances=tmp_path / n)
        for n in ("right.cif", "wrong.cif")
    )
    reference = tm_align(query, template).matches()
    assert is_right(right.pairs, reference).sum() > 0.8 * len(reference)
    assert right.expected_tm > wrong.expected_tm
    assert right.score > wrong.score + 1


def test_a_predicted_structures_doubtful_stretch_is_not_matched(capsid, tmp_path, caplog):
    write_chain(tmp_path / "t.pdb", replace(capsid, plddt=np.where(np.arange(70) < 12, 30, 90.0)))
    assert jaxthread.align(capsid.sequence, tmp_path / "t.pdb").pairs.tolist() == [
        [i, i] for i in range(12, 70)
    ]
    assert capsid.plddt is None
    assert "residues 1-12 are masked" in caplog.text
    assert len(jaxthread.align(capsid.sequence, tmp_path / "t.pdb", mask_plddt=False).pairs) == 70


def test_the_commands_say_what_is_masked_and_take_a_switch(command, capsid, tmp_path):
    write_chain(tmp_path / "t.pdb", replace(capsid, plddt=np.where(np.arange(70) < 12, 30, 90.0)))
    assert "residues 1-12 are masked" in command("align", capsid.sequence, tmp_path / "t.pdb")[1]
    _, table, messages = command("search", capsid.sequence, tmp_path)
    assert "\t1-12\t" in table
    assert "--no-mask-plddt" in messages
    assert "1-12" not in command("search", capsid.sequence, tmp_path, "--no-mask-plddt")[1]


def test_a_protein_that_looks_like_dna_has_a_way_in(command, capsid, examples):
    silk, template = "GA" * 35, examples / "templates/1A8O.pdb.gz"
    assert "--protein" in command("align", silk, template)[2]
    assert command("align", silk, template, "--protein")[0] == 0
    assert jaxthread.align(silk, capsid, protein=True).query.sequence == silk


def test_a_structure_gives_the_distances_of_the_residues_that_it_has(capsid, examples):
    tagged = Protein(name="q", sequence="HHHH" + capsid.sequence)
    known = read_distances(examples / "templates/1A8O.pdb.gz", tagged).probabilities
    assert not known[:4].any()
    assert_allclose(
        known[4:, 4:], Distogram.of_points(alpha_and_beta(capsid.alpha_carbons)[:, 1]).probabilities
    )
    betas = read_template(examples / "templates/1A8O.pdb.gz").atom("CB")
    assert (
        np.nanmedian(np.linalg.norm(alpha_and_beta(capsid.alpha_carbons)[:, 1] - betas, axis=1))
        < 0.5
    )


def test_trrosetta_bins_are_put_in_ours(tmp_path):
    shares = np.tile(np.eye(37)[0], (8, 8, 1))
    shares[1, 6] = shares[6, 1] = np.eye(37)[10]  # 6.5 to 7 angstroms
    np.savez(tmp_path / "d.npz", dist=shares)
    known = read_distances(tmp_path / "d.npz", PEPTIDE).probabilities
    assert (known[1, 6].argmax(), known[0, 7].argmax()) == (3, BINS - 1)


@pytest.mark.parametrize(
    "text",
    [
        "2 7 0.9\n1 8 0.01",
        "PFRMAT RR\r\nMODEL 1\r\nmkta\r\nyiak\r\n\r\n2 7 0 8 0.9\r\nEND\r\n1 8 0 8 1\r\n",
        "RMODE 2\n2 7 0.9 0 0.4 0.5 0.1 0 0 0 0 0 0",
    ],
)
def test_each_kind_of_rr_file_raises_a_contact(tmp_path, text):
    (tmp_path / "d.rr").write_text(text)
    predicted = np.full((8, 8, BINS), 1 / BINS)
    read_distances(tmp_path / "d.rr", PEPTIDE).correct(predicted)
    assert predicted[6, 1, :5].sum() == pytest.approx(0.9, abs=0.01)
    assert_allclose(predicted.sum(-1), 1, atol=0.01)
    assert_allclose(predicted[0, 7], 1 / BINS, atol=0.001)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("d.rr", "0 7 0.9", "numbered from 1 to 8"),
        ("d.rr", "WWWWWWWW\n2 7 0.9", "sequence is not"),
        ("d.rr", "2 7 90", "from 0 to 1"),
        ("d.rr", "2 7 0.9\n2 8", "line 2"),
        ("d.npz", "2 7 0.9", "not an npz"),
    ],
)
def test_bad_distances_name_the_file_and_the_cause(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read_distances(tmp_path / name, PEPTIDE)
