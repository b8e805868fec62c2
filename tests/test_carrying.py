"""Ligands and assemblies: from a template's file, to a model, to the files beside it."""

import csv
import gzip
import io
import json
import re
import zlib
from dataclasses import replace

import gemmi
import modelcif.reader
import numpy as np
import pytest
from Bio.PDB import MMCIFParser, PDBParser
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from jaxthread import Alignment, InputError, Model
from jaxthread.io.companions import companion_files
from jaxthread.io.formats import write_beside
from jaxthread.io.sources import as_template
from jaxthread.io.surroundings import surroundings_from_bytes, surroundings_to_bytes
from jaxthread.modelling.carrying import with_carried
from jaxthread.values.atoms import ATOM_NAMES
from jaxthread.values.proteins import Protein, residue_indices
from jaxthread.values.surroundings import Ligand, Surroundings

TURN, SHIFT = Rotation.from_rotvec([0.4, -1.1, 2.0]), np.array([30.0, -20, 5])


def elsewhere(points):
    return points @ TURN.as_matrix().T + SHIFT


@pytest.fixture(scope="module")
def bromodomain(examples):
    return as_template(examples / "templates/4CUP.cif.gz")


@pytest.fixture(scope="module")
def trypsin(examples):
    """With calcium put in a gap between three oxygens."""
    chain = as_template(examples / "templates/1A0J.pdb.gz")
    oxygens = ("O", "183"), ("OD1", "189"), ("OH", "228")
    place = np.mean([chain.atom(name)[[chain.index_of(number)]] for name, number in oxygens], 0)
    calcium = Ligand("CA", "CALCIUM ION", "A", "247", ("CA",), ("Ca",), place)
    return replace(chain, surroundings=Surroundings((calcium,)))


def copy_of(template, changes=(), unaligned=(), score=5.0):
    """A model that is the template itself, somewhere else, with some residues changed."""
    letters = list(template.sequence)
    for index, letter in dict(changes).items():
        letters[index] = letter
    sequence, kept = "".join(letters), np.setdiff1d(np.arange(len(letters)), unaligned)
    names = ATOM_NAMES[residue_indices(sequence)].astype(str)
    known = {name: template.atom(name) for name in {*names.flat}}
    atoms = elsewhere(np.array([[known[name][i] for name in row] for i, row in enumerate(names)]))
    query = Protein(name="q", sequence=sequence)
    alignment = Alignment(query, template, np.c_[kept, kept], np.ones(len(kept)), score, 1.0)
    sure = np.full(len(sequence), 0.9)
    return Model(sequence, atoms[:, :5], sure, (alignment,), heavy_atoms=atoms)


def with_atoms(model, atoms):
    return replace(model, atoms=atoms[:, :5], heavy_atoms=atoms)


def reasons(model):
    return {one.label.split()[0]: one.reason for one in with_carried(model).left_out}


def test_both_formats_give_gemmis_assembly_and_a_name(examples, data):
    whole = gemmi.read_structure(str(data / "1A8O.cif.gz"))
    whole.transform_to_assembly("1", gemmi.HowToNameCopiedChain.Short)
    copy = [r["CA"][0].pos.tolist() for r in whole[0][-1] if r.name != "HOH"]
    for path in (examples / "templates/1A8O.pdb.gz", data / "1A8O.cif.gz"):
        chain = as_template(path)
        (motion,) = chain.surroundings.motions
        assert_allclose(chain.alpha_carbons @ motion[:3, :3].T + motion[:3, 3], copy, atol=0.01)
        assert (chain.description, chain.surroundings.ligands) == ("HIV CAPSID", ())


def test_an_assembly_of_deposited_chains_and_products_of_operations(tmp_path, examples, capsid):
    whole = gemmi.read_structure(str(examples / "templates/1A8O.pdb.gz"))
    whole.transform_to_assembly("1", gemmi.HowToNameCopiedChain.Short)
    whole.setup_entities()
    block = (document := whole.make_mmcif_document()).sole_block()
    matrix = {f"matrix[{i}][{j}]": [int(i == j)] * 3 for i in "123" for j in "123"}
    shifts = {"vector[1]": [0, 50, 0], "vector[2]": [0, 0, 70], "vector[3]": [0, 0, 0]}
    block.set_mmcif_category("_pdbx_struct_oper_list", {"id": ["1", "2", "X"]} | matrix | shifts)
    parts = ",".join(block.find_values("_struct_asym.id"))
    made = {"assembly_id": [1], "oper_expression": ["(X)(1-2)"], "asym_id_list": [parts]}
    block.set_mmcif_category("_pdbx_struct_assembly_gen", made)
    document.write_file(str(tmp_path / "four.cif"))
    found = as_template(tmp_path / "four.cif", "A").surroundings
    assert found.copies == 4
    assert_allclose(found.motions[0], capsid.surroundings.motions[0], atol=0.01)
    assert_allclose(found.motions[1][:3, 3], [50, 0, 0], atol=0.01)


@pytest.mark.parametrize("damage", ["BIOMT2   2  0.000000", "BIOMT3   2", "BIOMOLECULE: 1"])
def test_a_damaged_assembly_does_not_cost_the_template(tmp_path, examples, capsid, damage):
    text = gzip.decompress((examples / "templates/1A8O.pdb.gz").read_bytes()).decode()
    text, count = re.subn(f"{damage[:10]}.*", "BIOMT?" if "E" in damage else damage, text)
    (tmp_path / "t.pdb").write_text(text)
    chain = as_template(tmp_path / "t.pdb")
    assert (count > 0, chain.sequence, chain.surroundings.motions) == (True, capsid.sequence, ())


def test_ligands_read_alike_without_elements_from_biopython_and_from_bytes(tmp_path, examples):
    path = examples / "templates/5MDH.pdb.gz"
    text = gzip.decompress(path.read_bytes()).decode()
    (tmp_path / "bare.pdb").write_text("".join(f"{line[:66]}\n" for line in text.splitlines()))
    parsed = next(PDBParser(QUIET=True).get_structure("x", io.StringIO(text)).get_chains())
    original, *others = (as_template(s).surroundings for s in (path, tmp_path / "bare.pdb", parsed))
    assert [(one.code, len(one.names)) for one in original.ligands] == [("NAD", 44), ("MAK", 8)]
    for other in (*others, surroundings_from_bytes(surroundings_to_bytes(original))):
        for ours, theirs in zip(original.ligands, other.ligands, strict=True):
            assert (ours.label, ours.elements) == (theirs.label, theirs.elements)
            assert_allclose(ours.positions, theirs.positions, atol=1e-4)
    with pytest.raises(InputError, match="damaged"):
        surroundings_from_bytes(surroundings_to_bytes(original)[:-9])


def test_what_libraries_have_stored_still_opens():
    stored = (
        b'{"ligands":[{"code":"ZN","description":"ZINC ION","chain":"A","number":"9",'
        b'"names":["ZN"],"elements":["Zn"],"positions":[[1500,0,-20]],"share":0.75}],"copies":2,'
        b'"motions":[[[-1,0,0,4],[0,-1,0,0],[0,0,1,0],[0,0,0,1]]],"partners":0}'
    )
    found = surroundings_from_bytes(zlib.compress(stored))
    assert_allclose(found.ligands[0].positions, [[1.5, 0, -0.02]])
    assert (found.ligands[0].label, found.copies, found.motions[0][0, 3]) == ("ZN A 9", 2, 4)


def test_a_ligand_follows_its_own_site_and_additives_stay(bromodomain):
    plain = copy_of(bromodomain)
    atoms = plain.heavy_atoms.copy()
    atoms[:25] += 40
    model = with_carried(with_atoms(plain, atoms))
    (ligand,) = model.ligands
    assert_allclose(
        ligand.positions, elsewhere(bromodomain.surroundings.ligands[0].positions), atol=0.05
    )
    assert (ligand.code, ligand.template, ligand.identity) == ("ZYB", "4CUP", 1)
    assert [one.reason for one in model.left_out if one.label.startswith("MOH")] == [
        "it is a solvent or a cryoprotectant"
    ] * 3


def test_each_ligand_that_is_left_out_has_its_reason(examples, bromodomain):
    plain = copy_of(bromodomain)
    (ligand,) = with_carried(plain).ligands
    assert "are alike" in reasons(copy_of(bromodomain, dict.fromkeys(ligand.site, "G")))["ZYB"]
    enzyme = as_template(examples / "templates/5MDH.pdb.gz")
    apolar = {i: "A" for i, letter in enumerate(enzyme.sequence) if letter in "DHNQ"}
    assert "D41 is A41" in reasons(copy_of(enzyme, apolar))["NAD"]
    assert "site are aligned" in reasons(copy_of(bromodomain, unaligned=range(35, 50)))["ZYB"]
    assert "not likely" in reasons(copy_of(bromodomain, score=-2))["ZYB"]
    assert "taken by ZYB" in reasons(replace(plain, alignments=plain.alignments * 2))["ZYB"]
    torn, filled = plain.heavy_atoms.copy(), plain.heavy_atoms.copy()
    torn[:60] += 4
    filled[:2, :5] = ligand.positions[:10].reshape(2, 5, 3)
    assert "another shape" in reasons(with_atoms(plain, torn))["ZYB"]
    assert "would overlap" in reasons(with_atoms(plain, filled))["ZYB"]
    older = replace(bromodomain, surroundings=None)
    assert "library from before" in reasons(copy_of(older))["ligands"]


def test_a_metal_needs_the_side_chains_that_hold_it(trypsin):
    (calcium,) = with_carried(copy_of(trypsin)).ligands
    assert_allclose(
        calcium.positions, elsewhere(trypsin.surroundings.ligands[0].positions), atol=0.1
    )
    assert with_carried(copy_of(trypsin, {trypsin.index_of("183"): "G"})).ligands
    assert "D189 is E" in reasons(copy_of(trypsin, {trypsin.index_of("189"): "E"}))["CA"]
    loose = replace(trypsin.surroundings.ligands[0], positions=trypsin.atom("O")[-1:] + 1.3)
    assert "buffer" in reasons(copy_of(replace(trypsin, surroundings=Surroundings((loose,)))))["CA"]


def test_an_assembly_needs_its_interface_and_room(bromodomain):
    plain, (motion,) = copy_of(bromodomain), bromodomain.surroundings.motions
    interface = with_carried(plain).assembly.interface
    assert "covers" in reasons(copy_of(bromodomain, unaligned=interface[::2]))["assembly"]
    atoms, spare = plain.heavy_atoms.copy(), np.setdiff1d(np.arange(115), interface)[:12]
    copy = elsewhere(bromodomain.alpha_carbons @ motion[:3, :3].T + motion[:3, 3])
    atoms[spare] = copy[60:72, None]
    crossed = with_atoms(copy_of(bromodomain, unaligned=spare), atoms)
    assert "run through" in reasons(crossed)["assembly"]
    mixed = replace(bromodomain, surroundings=Surroundings((), 2, (), 2))
    assert "other proteins" in reasons(copy_of(mixed))["assembly"]


@pytest.mark.parametrize("ending", ["pdb", "cif"])
def test_the_assembly_is_the_templates_with_a_ligand_in_each_copy(tmp_path, bromodomain, ending):
    model = with_carried(copy_of(bromodomain))
    model.write(path := tmp_path / f"dimer.{ending}", "assembly")
    parser = (MMCIFParser if ending == "cif" else PDBParser)(QUIET=True)
    first, second = parser.get_structure("x", path).get_chains()
    (motion,) = bromodomain.surroundings.motions
    points = np.r_[bromodomain.alpha_carbons, bromodomain.surroundings.ligands[0].positions]
    for chain, expected in ((first, points), (second, points @ motion[:3, :3].T + motion[:3, 3])):
        written = [a.coord for r in chain for a in r if a.id == "CA" or r.resname == "ZYB"]
        assert_allclose(written, elsewhere(expected), atol=0.05)


def test_files_beside_a_model_go_with_it_but_not_once_edited(tmp_path, bromodomain):
    model, path = with_carried(copy_of(bromodomain)), tmp_path / "m.pdb"
    ligands, assembly = write_beside(path, model, ())
    assert (ligands.name, assembly.name) == ("m.ligands.pdb", "m.assembly.pdb")
    ligands.write_text(ligands.read_text().replace("ZYB", "LIG"))
    with pytest.raises(InputError, match="would be overwritten"):
        write_beside(path, model, ())
    assert write_beside(path, copy_of(bromodomain), ()) == []
    assert list(tmp_path.iterdir()) == [ligands]
    with pytest.raises(InputError, match="has no ligands"):
        copy_of(bromodomain).write(path, "ligands")


def test_the_copy_for_molecular_replacement(tmp_path, capsid):
    confidence = np.full(len(capsid), 0.4)
    confidence[10:20], confidence[20:30], confidence[40:44] = 0.7, 0.95, 0.9
    replace(copy_of(capsid), confidence=confidence).write(tmp_path / "r.pdb", "replacement")
    (chain,) = PDBParser(QUIET=True).get_structure("x", tmp_path / "r.pdb").get_chains()
    assert [residue.id[1] for residue in chain] == list(range(11, 31))
    errors = np.sqrt([3 * chain[n]["CA"].bfactor / 8 / np.pi**2 for n in (11, 30)])
    assert_allclose(errors, [1.5, 1.5 / np.e], atol=0.01)
    assert as_template(tmp_path / "r.pdb").plddt is None
    with pytest.raises(InputError, match="no 5 residues in a row"):
        replace(copy_of(capsid), confidence=confidence / 2).write(tmp_path / "r.pdb", "replacement")


def test_a_folder_gets_the_table_and_the_pae(bromodomain):
    pae = np.random.default_rng(0).uniform(1, 30, (115, 115)).astype(np.float32)
    np.fill_diagonal(pae, 0)
    files = companion_files(replace(with_carried(copy_of(bromodomain)), pae=pae))
    (stored,) = json.loads(files["pae.json"])
    assert_allclose(stored["predicted_aligned_error"], pae.clip(0.2), atol=0.051)
    assert stored["max_predicted_aligned_error"] == 31.75
    rows = csv.DictReader(io.StringIO(files["carried.tsv"]), dialect="excel-tab")
    carried = [(row["what"][:3], row["carried"]) for row in rows]
    assert carried == [("ZYB", "yes"), ("ass", "yes"), *[("MOH", "no")] * 3]
    assert {*files} - {*companion_files(copy_of(bromodomain))} == {
        "ligands.pdb",
        "assembly.pdb",
        "pae.json",
    }


def test_the_modelcif_package_reads_a_model_whole(tmp_path, capsid):
    short, random = capsid.between("151-170"), np.random.default_rng(0)
    model = copy_of(replace(short, name="it's; a\n_name"), unaligned=[4, 5])
    model = replace(
        model,
        alignments=model.alignments + copy_of(short).alignments,
        confidence=random.uniform(size=20),
        pae=random.uniform(1, 30, (20, 20)),
    )
    model.write(tmp_path / "m.cif")
    with (tmp_path / "m.cif").open() as file:
        (system,) = modelcif.reader.read(file)
    read = system.model_groups[0][0]
    overall, *metrics = read.qa_metrics
    assert overall.value == pytest.approx(100 * model.confidence.mean(), abs=0.01)
    assert_allclose([m.value for m in metrics[:20]], 100 * model.confidence, atol=0.01)
    errors = [model.pae[m.residue1.seq_id - 1, m.residue2.seq_id - 1] for m in metrics[20:]]
    assert_allclose([m.value for m in metrics[20:]], errors, atol=0.051)
    assert len(errors) == 400
    for ours, theirs in zip(model.alignments, system.alignments, strict=True):
        (pair,) = theirs.pairs
        assert (pair.target.gapped_sequence, pair.template.gapped_sequence) == ours.rows()
    again = as_template(tmp_path / "m.cif")
    assert_allclose(again.alpha_carbons, model.alpha_carbons, atol=1e-3)
    assert_allclose(again.plddt, 100 * model.confidence, atol=0.01)
