"""What other programs are given, read back by Biopython and PyYAML."""

import csv
import io
import json
import shutil
import subprocess
from dataclasses import replace

import gemmi
import numpy as np
import pytest
import yaml
from Bio import SeqIO
from Bio.PDB import MMCIFParser, PDBParser
from Bio.PDB.MMCIF2Dict import MMCIF2Dict
from Bio.SeqUtils import seq1
from numpy.testing import assert_allclose, assert_array_equal

from jaxthread import Alignment, InputError, Model
from jaxthread.io.backbone import with_backbone
from jaxthread.io.sources import as_query, as_template
from jaxthread.values.model import ATOMS
from jaxthread.values.proteins import Atoms, Protein

UNRESOLVED = (*range(16, 19), *range(70, 80))


@pytest.fixture(scope="module")
def trypsin(examples, tmp_path_factory):
    """With insertion codes and jumps in its numbering, and some residues taken out."""
    structure = gemmi.read_structure(str(examples / "templates/1A0J.pdb.gz"))
    structure.setup_entities()
    chain = structure[0][0]
    structure.entities[0].full_sequence = [residue.name for residue in chain.get_polymer()]
    for index in reversed(
        [i for i, residue in enumerate(chain) if residue.seqid.num in UNRESOLVED]
    ):
        del chain[index]
    path = tmp_path_factory.mktemp("trypsin") / "my trypsin:1.pdb"
    structure.write_pdb(str(path))
    template = as_template(path)
    assert len(template.deposited) > len(template) + 10
    assert any(number[-1].isalpha() for number in template.numbers)
    return template


@pytest.fixture(scope="module")
def alignment(trypsin):
    columns = np.r_[2:60, 65:200]
    pairs = np.column_stack([np.r_[4:100, 103:200], columns])
    query = Protein(name="sp|P1|<q>", sequence=("ACDEFGHIKLMNPQRSTVWY" * 11)[:205])
    return Alignment(query, trypsin, pairs, np.linspace(0, 1, len(pairs)), 3.0, 0.6)


@pytest.fixture(scope="module")
def folder(alignment, capsid, tmp_path_factory):
    atoms = np.resize(np.stack([capsid.atom(name) for name in ATOMS], 1), (205, 5, 3))
    second = replace(
        alignment, template=capsid, pairs=np.array([[50, 3], [51, 9]]), confidence=np.ones(2)
    )
    path = tmp_path_factory.mktemp("handoff")
    Model(alignment.query.sequence, atoms, np.full(205, 0.8), (alignment, second)).hand_off(path)
    return path


def matched(query_row, template_row):
    present = np.array([list(query_row), list(template_row)]) != "-"
    return (present.cumsum(1).T[present.all(0)] - 1).tolist()


def test_pir_rows_are_the_residues_of_its_coordinate_files(folder, alignment):
    first, second, query = SeqIO.parse(folder / "modeller/alignment.pir", "pir")
    assert matched(query.seq, first.seq) == alignment.pairs.tolist()
    assert matched(query.seq, second.seq) == [[50, 3], [51, 9]]
    for record in (first, second):
        kind, name, start, chain, end, _, *rest = record.description.split(":")
        residues = list(PDBParser().get_structure("", folder / f"modeller/{name}.pdb")[0][chain])
        assert (kind, len(rest), {residue.id[0] for residue in residues}) == (
            "structureX",
            4,
            {" "},
        )
        assert seq1("".join(r.resname for r in residues)) == str(record.seq).replace("-", "")
        assert [f"{r.id[1]}{r.id[2]}".strip() for r in (residues[0], residues[-1])] == [start, end]


def test_alphafold_indices_count_the_unresolved_residues(folder, alignment, trypsin):
    (chain,) = json.loads((folder / "alphafold3.json").read_text())["sequences"]
    entry = chain["protein"]["templates"][0]
    tables = MMCIF2Dict(io.StringIO(entry["mmcif"]))
    assert seq1("".join(tables["_entity_poly_seq.mon_id"])) == trypsin.deposited
    assert tables["_pdbx_audit_revision_history.revision_date"] == ["1970-01-01"]
    (residues,) = MMCIFParser(auth_residues=False).get_structure("", io.StringIO(entry["mmcif"]))[0]
    assert entry["queryIndices"] == alignment.pairs[:, 0].tolist()
    assert entry["templateIndices"][0] == 2 + 3
    assert_allclose(
        [residues[index + 1]["CA"].coord for index in entry["templateIndices"]],
        trypsin.alpha_carbons[alignment.pairs[:, 1]],
        atol=1e-3,
    )


def test_a_users_msa_goes_to_alphafold(capsid):
    query = as_query(">q\nMKT-AY\n>a\nMRTGA-\n")
    job = json.loads(Alignment(query, capsid, np.array([[0, 0]]), np.ones(1), 0, 0).format("af3"))
    assert job["sequences"][0]["protein"]["unpairedMsa"] == ">q\nMKTAY\n>a\nMRTgA-\n"


def test_colabfold_boltz_and_the_viewers_get_the_model(folder, alignment):
    job = yaml.safe_load((folder / "boltz.yaml").read_text())
    tables = MMCIF2Dict(folder / job["templates"][0]["cif"])
    assert (
        seq1("".join(tables["_entity_poly_seq.mon_id"]))
        == job["sequences"][0]["protein"]["sequence"]
    )
    assert (tables["_struct_asym.id"], set(tables["_atom_site.auth_asym_id"])) == (["A"], {"A"})
    assert all("peptide" in kind for kind in tables["_chem_comp.type"])
    for script in ("view.pml", "view.cxc"):
        lines = (folder / script).read_text().splitlines()[:2]
        assert all((folder / line.split()[1].rstrip(",")).is_file() for line in lines)


@pytest.mark.skipif(not shutil.which("mkdssp"), reason="needs mkdssp, from Debian's dssp")
@pytest.mark.parametrize("name", ["m.pdb", "m.cif"])
def test_mkdssp_reads_a_model(capsid, tmp_path, name):
    atoms = np.stack([capsid.atom(atom) for atom in ATOMS], 1)
    Model(capsid.sequence, atoms, np.ones(70), ()).write(tmp_path / name)
    subprocess.run(["mkdssp", "--output-format=dssp", name, "out"], cwd=tmp_path, check=True)
    rows = (tmp_path / "out").read_text().partition("  #  RESIDUE")[2].splitlines()[1:]
    assert (len(rows), sum(row[16] == "H" for row in rows) > 30) == (70, True)


def test_a3m_biopython_and_the_table_hold_the_pairs(alignment, trypsin, tmp_path):
    pairs = alignment.pairs.tolist()
    indices = alignment.to_biopython().indices.T
    assert indices[(indices >= 0).all(1)].tolist() == pairs

    alignment.write(tmp_path / "a.a3m")
    query, template = (str(record.seq) for record in SeqIO.parse(tmp_path / "a.a3m", "fasta"))
    letters = iter(query)
    assert (
        matched("".join("-" if c.islower() else next(letters) for c in template), template) == pairs
    )

    table = csv.DictReader(io.StringIO(alignment.format("residues")), dialect="excel-tab")
    rows = [row for row in table if row["confidence"]]
    assert [[int(r["query_position"]) - 1, int(r["template_resolved"]) - 1] for r in rows] == pairs
    assert all(
        trypsin.deposited[int(r["template_seqres"]) - 1] == r["template_residue"] for r in rows
    )
    assert [row["template_author"] for row in rows] == [trypsin.numbers[j] for _, j in pairs]
    with pytest.raises(InputError, match="no format"):
        alignment.write(tmp_path / "a.docx")


def test_insertion_codes_keep_their_case(folder, trypsin):
    (path,) = (folder / "modeller").glob("*trypsin*.pdb")
    assert as_template(path).numbers == trypsin.numbers
    assert {line[26] for line in path.read_text().splitlines() if line[:4] == "ATOM"} == {" ", "A"}


def test_boltz_gets_one_sequence_in_its_job_and_in_its_msa(capsid, tmp_path):
    sequence = "U" + capsid.sequence[1:]
    query = as_query(f">q\n{sequence}\n>a\n--{sequence[2:]}\n")
    alignment = Alignment(query, capsid, np.array([[0, 0]]), np.ones(1), 0, 0)
    atoms = np.stack([capsid.atom(name) for name in ATOMS], 1)
    Model(sequence, atoms, np.ones(70), (alignment,)).hand_off(tmp_path)
    (chain,) = yaml.safe_load((tmp_path / "boltz.yaml").read_text())["sequences"]
    row = (tmp_path / chain["protein"]["msa"]).read_text().split()[1]
    assert row == chain["protein"]["sequence"] == "C" + sequence[1:]


def test_alphafold_gets_a_whole_backbone_for_a_template_of_c_alphas(alignment, trypsin, tmp_path):
    job = json.loads(replace(alignment, template=replace(trypsin, atoms=None)).format("af3"))
    (tmp_path / "t.cif").write_text(job["sequences"][0]["protein"]["templates"][0]["mmcif"])
    built = as_template(tmp_path / "t.cif")
    assert_allclose(built.alpha_carbons, trypsin.alpha_carbons, atol=1e-3)
    for name in ("N", "C", "CB"):
        assert_array_equal(np.isnan(built.atom(name)), np.isnan(trypsin.atom(name)))
        assert np.nanmean(np.linalg.norm(built.atom(name) - trypsin.atom(name), axis=1)) < 0.35


@pytest.mark.parametrize("length", [1, 2, 3, 20])
def test_completing_a_backbone_keeps_the_atoms_that_it_has(capsid, piece, length):
    whole = with_backbone(piece(capsid, 10, 10 + length))
    for name, bond in (("N", 1.46), ("C", 1.52), ("CB", 1.53)):
        assert_allclose(
            np.linalg.norm(whole.atom(name) - whole.alpha_carbons, axis=1), bond, atol=0.02
        )
    without_betas = Atoms(*(column[capsid.atoms.names != b"CB"] for column in capsid.atoms))
    mended = with_backbone(replace(capsid, atoms=without_betas))
    assert_array_equal(mended.atom("N"), capsid.atom("N"))
    assert_allclose(mended.atom("CB"), capsid.atom("CB"), atol=0.3)
