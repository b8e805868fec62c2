import gemmi
import numpy as np
import pytest
from Bio.PDB import MMCIFParser, PDBParser, PPBuilder
from Bio.SeqUtils import seq1
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

import jaxthread
from eval.models import straight_lines
from jaxthread import Alignment, InputError, build_model, tm_score
from jaxthread.features.aligned_template import torsions_of
from jaxthread.io.coordinates import write_chain
from jaxthread.io.structure import read_template
from jaxthread.values.atoms import SIDE_CHAINS
from jaxthread.values.proteins import Protein


def check_chemistry(model):
    n, ca, c, o, cb = model.atoms.swapaxes(0, 1)
    for bond, ideal in ((n[1:] - c[:-1], 1.329), (ca - n, 1.458), (c - ca, 1.525), (o - c, 1.231)):
        assert_allclose(np.linalg.norm(bond, axis=1), ideal, atol=0.06)
    has_beta = np.array(list(model.sequence)) != "G"
    assert ((np.cross(n - ca, c - ca) * (cb - ca)).sum(1)[has_beta] > 1.5).all()
    assert (pdist(ca) < 3).sum() <= (np.linalg.norm(np.diff(ca, axis=0), axis=1) < 3).sum()


@pytest.fixture(scope="module")
def own(capsid):
    return build_model(jaxthread.align(capsid.sequence, capsid))


def test_a_proteins_own_structure_is_kept_in_its_frame(own, capsid):
    check_chemistry(own)
    assert np.linalg.norm(own.alpha_carbons - capsid.alpha_carbons, axis=1).mean() < 0.25
    turned = abs(np.angle(np.exp(1j * (torsions_of(own.as_template()) - torsions_of(capsid)))))
    assert np.degrees(np.nanmedian(turned)) < 10
    assert own.confidence.mean() > 0.9


def test_a_model_beats_its_remote_template(dehydrogenases):
    native, template = dehydrogenases
    alignment = jaxthread.align(native.sequence, template)
    model = build_model(alignment)
    check_chemistry(model)
    ours, copy = (
        tm_score(t, native.alpha_carbons) for t in (model.alpha_carbons, straight_lines(alignment))
    )
    assert ours > copy
    measured = jaxthread.lddt(model.alpha_carbons, native.alpha_carbons)
    assert model.confidence.mean() == pytest.approx(measured.mean(), abs=0.1)
    assert np.corrcoef(model.confidence, measured)[0, 1] > 0.5


def test_the_command_joins_c_alpha_templates_for_two_halves(command, capsid, piece, tmp_path):
    halves = tmp_path / "first.pdb", tmp_path / "second.cif"
    for path, start in zip(halves, (0, 25), strict=True):
        write_chain(path, piece(capsid, start, start + 45))
    assert command("model", capsid.sequence, *halves, "-o", tmp_path / "m.cif")[0] == 0
    assert tm_score(read_template(tmp_path / "m.cif").alpha_carbons, capsid.alpha_carbons) > 0.85


def test_a_seed_gives_one_model(own):
    assert_array_equal(build_model(own.alignments).atoms, own.atoms)
    assert not np.array_equal(build_model(own.alignments, seed=1).alpha_carbons, own.alpha_carbons)


@settings(max_examples=8)
@given(
    seed=st.integers(0, 2**32 - 1), length=st.sampled_from([1, 2, 30, 96]), count=st.integers(0, 70)
)
def test_any_alignment_gives_a_sound_chain(capsid, dehydrogenases, seed, length, count):
    rng, count = np.random.default_rng(seed), min(count, length)
    pairs = np.transpose([np.sort(rng.choice(n, count, replace=False)) for n in (length, 70)])
    query = Protein(name="q", sequence=dehydrogenases[0].sequence[:length])
    check_chemistry(build_model(Alignment(query, capsid, pairs, np.full(count, 0.8), 0.0, 0.5)))


@pytest.mark.parametrize(("name", "parser"), [("m.pdb", PDBParser), ("m.cif", MMCIFParser)])
def test_biopython_and_gemmi_read_every_residue_back(own, tmp_path, name, parser):
    own.write(tmp_path / name)
    (peptide,) = PPBuilder().build_peptides(parser(QUIET=True).get_structure("m", tmp_path / name))
    assert [residue.id[1] for residue in peptide] == list(range(1, 71))
    assert seq1("".join(residue.resname for residue in peptide)) == own.sequence
    assert [atom.id for atom in peptide[0]] == ["N", "CA", "C", "O", "CB", "CG", "SD", "CE"]
    assert_allclose([r["CA"].coord for r in peptide], own.alpha_carbons, atol=1e-3)
    assert_allclose([r["O"].bfactor for r in peptide], 100 * own.confidence, atol=0.01)
    theirs = np.array(peptide.get_phi_psi_list(), float)
    assert_allclose(np.cos(torsions_of(own.as_template()) - theirs)[1:-1], 1, atol=1e-3)
    count = gemmi.read_structure(str(tmp_path / name))[0].count_atom_sites()
    assert count == 1 + sum(4 + len(SIDE_CHAINS[letter].split()) for letter in own.sequence)


def test_bad_requests_are_named(own, capsid, tmp_path):
    with pytest.raises(InputError, match=r"\.pdb or \.cif"):
        own.write(tmp_path / "m.txt")
    with pytest.raises(InputError, match="one query"):
        build_model([*own.alignments, jaxthread.align(capsid.sequence[3:], capsid)])
