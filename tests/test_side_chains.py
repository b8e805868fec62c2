import gzip
from dataclasses import replace
from functools import partial

import gemmi
import jax
import numpy as np
import pytest
from Bio.PDB import PDBParser
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

import jaxthread
from eval.packing import backbone_only, close_atoms, rightness
from jaxthread import Alignment, InputError
from jaxthread.features import side_chains as sc
from jaxthread.io.backbone import with_backbone
from jaxthread.io.coordinates import as_pdb, write_chain
from jaxthread.io.packer import read_packer, write_packer
from jaxthread.io.structure import read_chains, read_template
from jaxthread.modelling.side_chains.contacts import Obstacles
from jaxthread.modelling.side_chains.packing import on_fixed_backbones, shipped, with_all_atoms
from jaxthread.nets.packer import Packer
from jaxthread.values.atoms import ATOM_NAMES
from jaxthread.values.carried import Bound
from jaxthread.values.model import Model
from jaxthread.values.proteins import AMINO_ACIDS, residue_indices
from jaxthread.values.surroundings import Ligand, Surroundings
from train import side_chains as training
from train.side_chain_data import read_examples

BRIDGE = (47, 67)


@pytest.fixture(scope="module")
def packed(capsid):
    return on_fixed_backbones([backbone_only(capsid)])


def model_of(template, backbone, sequence=None, confidence=0.8, **known):
    sequence, pairs = sequence or template.sequence, np.indices((len(template), 2))[0]
    query = replace(template, sequence=sequence)
    alignment = Alignment(query, template, pairs, np.ones(len(pairs)), 5.0, 0.9)
    model = Model(sequence, backbone[:, :5], np.full(len(pairs), confidence), (alignment,), **known)
    return with_all_atoms(model)


def check_residues(sequence, atoms):
    kinds = residue_indices(sequence)
    present = np.isfinite(atoms[:, : sc.OXT, 0])
    assert_array_equal(present, ATOM_NAMES[kinds, : sc.OXT] != b"")
    lengths, angles, _ = sc.internal_coordinates(kinds, atoms)[:, 4 : sc.OXT][present[:, 4:]].T
    assert 1.2 < lengths.min() < lengths.max() < 1.85
    assert 98 < np.degrees(angles).min() < np.degrees(angles).max() < 136
    n, ca, c, _, cb = atoms[present[:, sc.CB], :5].swapaxes(0, 1)
    assert ((np.cross(n - ca, c - ca) * (cb - ca)).sum(1) > 1.5).all()
    prolines = atoms[np.array(list(sequence)) == "P"]
    assert_allclose(np.linalg.norm(prolines[:, 6] - prolines[:, 0], axis=1), 1.47, atol=0.08)


def test_torsions_agree_with_biopython_and_rebuild_the_atoms(examples):
    path = examples / "templates/1A0J.pdb.gz"
    trypsin = read_template(path, "A")
    kinds, atoms = residue_indices(trypsin.sequence), sc.slotted(trypsin)
    with gzip.open(path, "rt") as file:
        chain = PDBParser(QUIET=True).get_structure("", file)[0]["A"]
    chain.atom_to_internal_coordinates()
    theirs = [
        [residue.internal_coord.get_angle(f"chi{n}") for n in "1234"]
        for residue in list(chain)[: len(kinds)]
    ]
    chis = sc.chis_of(kinds, atoms)
    assert set(kinds) == set(range(20))
    assert_allclose(np.exp(1j * chis), np.exp(1j * np.radians(np.array(theirs, float))), atol=1e-2)
    rebuilt = sc.with_side_chains(shipped().geometry, kinds, atoms[:, :4], np.nan_to_num(chis))
    errors = np.linalg.norm(rebuilt - atoms[:, : sc.OXT], axis=-1)[:, sc.CB :]
    assert max(np.nanmean(errors[kinds == kind]) for kind in range(20) if kind != 7) < 0.4


@pytest.mark.parametrize(("letter", "closing"), [("F", (8, 10)), ("H", (8, 9)), ("W", (12, 13))])
def test_rings_are_flat_and_closed(letter, closing):
    atoms = shipped().geometry[AMINO_ACIDS.index(letter)]
    ring = atoms[sc.GAMMA : closing[1] + 1]
    assert np.linalg.svd(ring - ring.mean(0))[1][-1] < 0.02
    assert np.linalg.norm(atoms[closing[0]] - atoms[closing[1]]) == pytest.approx(1.36, abs=0.06)


def test_a_bare_backbone_gets_its_side_chains_and_its_disulfide(capsid, packed):
    check_residues(capsid.sequence, packed)
    assert_array_equal(packed[:, :4], sc.slotted(capsid)[:, :4])
    assert np.nanmean(rightness(capsid, packed)[:, 0]) > 0.7
    assert close_atoms(capsid.sequence, packed) == (0, {BRIDGE})
    assert np.linalg.norm(np.subtract(*packed[BRIDGE, 5])) == pytest.approx(2.04, abs=0.05)


def test_neither_the_frame_nor_the_old_side_chains_matter(capsid, packed):
    turn = Rotation.random(random_state=0)
    turned = replace(
        capsid,
        alpha_carbons=turn.apply(capsid.alpha_carbons),
        atoms=capsid.atoms._replace(positions=turn.apply(capsid.atoms.positions)),
    )
    gaps = np.linalg.norm(on_fixed_backbones([turned]) - packed @ turn.as_matrix().T, axis=-1)
    assert np.nanquantile(gaps, 0.95) < 0.1


def test_side_chains_make_way_for_a_ligand(capsid, packed):
    tips = packed[np.array(list(capsid.sequence)) == "K", 8]
    atoms = on_fixed_backbones([capsid], Obstacles.of(tips, ["C"] * len(tips)))
    assert np.nanmin(np.linalg.norm(atoms[:, :, None] - tips, axis=-1)) > 2.5


def test_a_model_keeps_its_templates_rotamers_and_writes_every_atom(capsid):
    model = model_of(capsid, sc.slotted(capsid), confidence=0.95)
    assert np.nanmean(rightness(capsid, model.heavy_atoms)[:, 1]) > 0.95
    assert_array_equal(model.atoms, model.heavy_atoms[:, :5])
    written = gemmi.read_pdb_string(as_pdb(model.as_template()))[0][0]
    assert [atom.name for atom in written[-1]] == ["N", "CA", "C", "O", "OXT"]
    assert written[-1]["OXT"][0].pos.dist(written[-1]["O"][0].pos) == pytest.approx(2.2, abs=0.05)
    assert sum(map(len, written)) == np.isfinite(model.heavy_atoms[..., 0]).sum()


def test_a_rough_backbone_of_another_sequence_yields_and_stays_sound(capsid):
    trace = replace(capsid, atoms=None)
    backbone = sc.slotted(with_backbone(trace)).astype(float)
    sequence = capsid.sequence.replace("A", "F").replace("V", "L").replace("S", "X")
    model = model_of(trace, backbone, sequence, confidence=0.6)
    check_residues(sequence, model.heavy_atoms)
    assert close_atoms(sequence, model.heavy_atoms) == (0, {BRIDGE})
    assert 0.02 < np.linalg.norm(model.alpha_carbons - trace.alpha_carbons, axis=1).mean() < 0.5
    before, after = (
        np.linalg.norm(atoms[1:, 0] - atoms[:-1, 2], axis=1) for atoms in (backbone, model.atoms)
    )
    assert_allclose(after, before, atol=0.04)


def test_cysteines_that_are_free_in_the_template_stay_free(capsid):
    sulfur = (capsid.atoms.names == b"SG") & (capsid.atoms.residues == BRIDGE[0])
    apart = capsid.atoms._replace(positions=capsid.atoms.positions + 3 * sulfur[:, None])
    model = model_of(replace(capsid, atoms=apart), sc.slotted(capsid), disulfides=(BRIDGE,))
    assert close_atoms(capsid.sequence, model.heavy_atoms) == (0, set())
    assert model.disulfides == ()


def test_a_disulfide_that_the_builder_expects_closes_across_a_gap(capsid):
    backbone, trace = sc.slotted(capsid), replace(capsid, atoms=None)
    away = np.subtract(*backbone[BRIDGE[::-1], sc.CB])
    backbone += np.linspace(-10, 1.3, len(capsid)).clip(0)[:, None, None] * away / 1.5
    assert np.linalg.norm(np.subtract(*backbone[BRIDGE, sc.CB])) > 6
    assert model_of(trace, backbone).disulfides == ()
    model = model_of(trace, backbone, disulfides=(BRIDGE,))
    assert model.disulfides == (BRIDGE,)
    assert close_atoms(capsid.sequence, model.heavy_atoms) == (0, {BRIDGE})
    check_residues(capsid.sequence, model.heavy_atoms)


def test_a_ligand_keeps_its_bond_and_pushes_other_side_chains_away(capsid):
    atoms, lysine = sc.slotted(capsid), capsid.index_of("199")
    tip, inner = atoms[lysine, 8], atoms[lysine, 7]
    beside = capsid.sequence.index("W")
    positions = np.array([2 * tip - inner, atoms[beside, 13]])
    ligand = Ligand("LIG", "", "A", "1", ("C1", "C2"), ("C", "C"), positions)
    template = replace(capsid, surroundings=Surroundings((ligand,)))
    bound = Bound(**vars(ligand), template=capsid.name, site=(), identity=1.0, rmsd=0.0)
    built = model_of(template, atoms, confidence=0.95, ligands=(bound,)).heavy_atoms
    assert np.linalg.norm(built[lysine, 8] - positions[0]) < 2
    assert np.nanmin(np.linalg.norm(built[beside] - positions[1], axis=1)) > 2.4


@pytest.mark.parametrize("length", [1, 2])
def test_the_shortest_chains(capsid, length):
    short = capsid.between(f"152-{151 + length}")
    check_residues(short.sequence, model_of(short, sc.slotted(short)).heavy_atoms)


def sites(structure):
    return {
        (
            one.chain.name,
            str(one.residue.seqid),
            one.residue.name,
            one.atom.name,
        ): one.atom.pos.tolist()
        for one in structure[0].all()
    }


@pytest.mark.parametrize("name", ["out.pdb", "out.cif.gz"])
def test_the_command_keeps_chains_numbers_and_ligands(command, examples, tmp_path, name):
    whole = gemmi.read_structure(str(examples / "templates/1A8O.pdb.gz"))
    first, second = whole[0]["A"], gemmi.Chain("Q")
    for residue in first[40:70]:
        second.add_residue(residue)
    del first[40:70]
    second[1].seqid = gemmi.SeqId(second[0].seqid.num, "A")
    zinc, held = first[-1], first[1]
    zinc.name, zinc[0].name, zinc[0].element = "ZN", "ZN", gemmi.Element("Zn")
    zinc[0].pos = held["OD1"][0].pos + gemmi.Position(0, 0, 2)
    whole[0].add_chain(second)
    expected = sites(whole).keys()
    for residue in [residue for chain in whole[0] for residue in chain][2:]:
        if residue.het_flag == "A":
            del residue[4:]
    whole.write_minimal_pdb(str(tmp_path / "in.pdb"))

    assert command("pack", tmp_path / "in.pdb", "-o", tmp_path / name)[0] == 0
    given, found = (sites(gemmi.read_structure(str(tmp_path / n))) for n in ("in.pdb", name))
    assert found.keys() == {key for key in expected if key[3] != "OXT"} | given.keys()
    assert found.items() >= given.items()
    assert [chain.chain for chain in read_chains(tmp_path / name)] == ["A", "Q"]


def test_a_trace_and_an_ensemble_with_dna(capsid, data, tmp_path):
    write_chain(tmp_path / "trace.cif", replace(capsid, atoms=None))
    jaxthread.pack(tmp_path / "trace.cif").write(tmp_path / "whole.pdb")
    whole = read_template(tmp_path / "whole.pdb")
    check_residues(whole.sequence, sc.slotted(whole))
    assert_array_equal(whole.alpha_carbons, capsid.alpha_carbons)

    given = gemmi.read_structure(str(data / "1LCD.pdb.gz"))
    (found,) = jaxthread.pack(data / "1LCD.pdb.gz").structure
    assert not any(one.atom.is_hydrogen() for one in found.all() if one.residue.name == "LEU")
    assert [a.pos.tolist() for a in found["B"][0]] == [a.pos.tolist() for a in given[0]["B"][0]]


def test_bad_requests_are_named(command, capsid, tmp_path, monkeypatch):
    path = tmp_path / "in.pdb"
    write_chain(path, capsid)
    assert "is also an input" in command("pack", path, "-o", path)[0]
    assert ".pdb or .cif" in command("pack", path, "-o", tmp_path / "out.txt")[0]
    found = jaxthread.pack(path)
    with pytest.raises(InputError, match="is also an input"):
        found.write(path)
    found.structure[0][0].name = "ABC"
    with pytest.raises(InputError, match=r"write a \.cif"):
        found.write(tmp_path / "out.pdb")
    monkeypatch.setattr("jaxthread.io.repacking.MOST_RESIDUES", 69)
    with pytest.raises(InputError, match="70 amino acids in chains; pack takes 1 to 69"):
        jaxthread.pack(path)
    assert list(tmp_path.iterdir()) == [path]


def test_weights_come_back_and_a_later_format_is_refused(tmp_path, monkeypatch):
    write_packer(tmp_path / "w.npz", shipped())
    jax.tree.map(assert_array_equal, read_packer(tmp_path / "w.npz")[1:], shipped()[1:])
    monkeypatch.setattr("jaxthread.io.packer.FORMAT", 0)
    with pytest.raises(InputError, match="needs a newer jaxthread"):
        read_packer(tmp_path / "w.npz")


def test_training_examples_pair_homologs_and_leave_out_relatives(
    examples, dehydrogenases, tmp_path
):
    trypsin = read_template(examples / "templates/1A0J.pdb.gz")
    mutant = replace(trypsin, sequence=trypsin.sequence.replace("S", "G").replace("N", "A"))
    chains = {"a": trypsin, "b": mutant.between("30-230"), "c": dehydrogenases[1]}
    for name, chain in chains.items():
        write_chain(tmp_path / f"{name}.pdb", chain)
    write_chain(tmp_path / "test" / "target.pdb", dehydrogenases[1].between("1-200"))
    rows = "".join(f"{name}\ttrain\t1-9:b.47.1.2\n" for name in chains)
    (tmp_path / "t.tsv").write_text("id\tsplit\tdomains\n" + rows)
    found = read_examples(tmp_path, tmp_path / "t.tsv", [tmp_path / "test"])
    assert np.diff(found.starts).tolist() == [len(trypsin), len(chains["b"])]
    assert abs(found.geometry - shipped().geometry).max() < 0.6

    sampler, key = training.Sampler(found, 0), jax.random.key(0)
    rows, stored = next(sampler.batches([(0, "threaded")], 200)), training.on_device(found)
    site, truth = jax.jit(training.as_site)(stored, rows, key)
    assert 0.6 < (site.kinds == site.hint_kinds)[rows.truth >= 0].mean() < 0.9
    known = np.isfinite(truth)
    assert_allclose(truth[known], site.hint_chis[known], atol=1e-2)
    assert 0.05 < np.linalg.norm(site.backbone - found.backbone[:200], axis=-1).mean() < 0.7
    gradient = jax.grad(partial(training.loss, Packer(shipped().config)))
    slopes = jax.eval_shape(gradient, shipped().params, stored, rows, key)
    assert jax.tree.structure(slopes) == jax.tree.structure(shipped().params)
