import numpy as np
import pytest
from Bio.PDB import MMCIFParser, PDBParser
from Bio.SeqUtils import seq1
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist

from jaxthread import Alignment, InputError, build_model
from jaxthread.modelling.tm_score import tm_score
from jaxthread.proteins import Protein
from train.references import tm_align


def aligned(sequence, template, pairs):
    query = Protein(name="q", sequence=sequence)
    return Alignment(query, template, np.array(pairs), np.full(len(pairs), 0.8), 0.0, 0.5)


def test_tm_score_is_tm_aligns(dehydrogenases):
    query, template = dehydrogenases
    reference = tm_align(query, template)
    rows, columns = reference.matches().T
    ours = tm_score(template.alpha_carbons[columns], query.alpha_carbons[rows], len(query))
    assert ours == pytest.approx(reference.tm_query, abs=2e-3)
    assert tm_score(-query.alpha_carbons, query.alpha_carbons, len(query)) < 0.5


def test_bridging_a_real_alignment(dehydrogenases):
    query, template = dehydrogenases
    reference = tm_align(query, template)
    trace = build_model(aligned(query.sequence, template, reference.matches())).alpha_carbons
    assert tm_score(trace, query.alpha_carbons, len(query)) > reference.tm_query
    assert pdist(trace).min() > 2.8
    assert np.linalg.norm(np.diff(trace, axis=0), axis=1).max() < 4.3


@given(seed=st.integers(0, 2**32 - 1), length=st.integers(1, 300), count=st.integers(1, 70))
def test_any_alignment_gives_an_unbroken_chain(capsid, seed, length, count):
    rng, count = np.random.default_rng(seed), min(count, length)
    pairs = np.transpose([np.sort(rng.choice(n, count, replace=False)) for n in (length, 70)])
    model = build_model(aligned("A" * length, capsid, pairs))
    assert_allclose(np.linalg.norm(np.diff(model.alpha_carbons, axis=0), axis=1), 3.8, atol=0.5)
    rows, columns = pairs[model.confidence[pairs[:, 0]] > 0].T
    assert len(rows)
    assert_allclose(model.alpha_carbons[rows], capsid.alpha_carbons[columns], atol=1e-4)


@pytest.mark.parametrize(("name", "parser"), [("m.pdb", PDBParser), ("m.cif", MMCIFParser)])
def test_biopython_reads_every_residue_back(capsid, tmp_path, name, parser):
    model = build_model(aligned("XUB" + capsid.sequence, capsid, [(i + 3, i) for i in range(70)]))
    model.write(tmp_path / name)
    residues = list(parser(QUIET=True).get_structure("m", tmp_path / name).get_residues())
    assert [residue.id[1] for residue in residues] == list(range(1, 74))
    assert seq1("".join(residue.resname for residue in residues)) == model.sequence
    assert_allclose(
        [residue["CA"].coord for residue in residues[3:]], capsid.alpha_carbons, atol=1e-3
    )
    assert [residue["CA"].bfactor for residue in residues[2:4]] == [0, 80]
    with pytest.raises(InputError, match=r"\.pdb or \.cif"):
        model.write(tmp_path / "m.txt")
