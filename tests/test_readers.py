import gzip
import shutil

import pytest
from Bio.PDB import PDBParser
from Bio.Seq import Seq
from Bio.SeqRecord import SeqRecord
from numpy.testing import assert_allclose

from jaxthread import InputError
from jaxthread.io.sources import as_queries, as_query, as_template
from jaxthread.library.indexing import templates_at
from jaxthread.values.numbering import match_residues, place_resolved

SEQUENCE = "MKTAYIAKQRQISFVKSHFSRQ"


def atom(number, residue, chain, x, record="ATOM", name=" CA ", code=" ", alternate=" "):
    place = f"{record:<6}{1:>5} {name}{alternate}{residue:>3} {chain}{number:>4}{code}"
    return f"{place}   {x:8.3f}{0:8.3f}{0:8.3f}  1.00  0.00\n"


@pytest.mark.parametrize(
    "content",
    [
        b">q\nMKTAYIAKQRQISFVKSHFSRQ",
        b"\xef\xbb\xbf>q caf\xe9\r\nmktayiakqr\r\n\r\nqisfvkshfsrq*\r\n",
        b"\n; note\n> q\r  1 MKTAYIAKQR QISFV\r 16 KSH-FSRQ\r",
        b"MKTAYIAKQR\nQISFVKSHFSRQ\n",
    ],
)
@pytest.mark.parametrize("name", ["q.fasta", "q.fa.GZ"])
def test_a_sequence_reads_the_same_however_it_was_saved(tmp_path, content, name):
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("GZ") else content)
    query = as_query(tmp_path / name)
    assert (query.name, query.sequence) == ("q", SEQUENCE)


@pytest.mark.parametrize(
    "source",
    [SEQUENCE, SEQUENCE.lower(), f">q\n{SEQUENCE}", Seq(SEQUENCE), SeqRecord(Seq(SEQUENCE))],
)
def test_queries_in_memory(source):
    assert as_query(source).sequence == SEQUENCE


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b" \n", "empty"),
        (b">q\n", "0 residues"),
        (b">q\nMKT*AY", r"'\*' after residue 3"),
        (b">q\n" + b"acgt" * 10, "DNA"),
        (b">q\nMKT\n>q\nAYI", "two records are named q"),
        (b">q\nMKT\n>r\nAYI", "holds 2 sequences"),
        (b"my protein\n>q\nMKT", "before the first"),
        (b">q\n" + b"M" * 4001, "4,001 residues"),
        (">q\nMKT".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_query_names_the_file_and_the_cause(tmp_path, content, cause):
    (tmp_path / "q.fasta").write_bytes(content)
    with pytest.raises(InputError, match=rf"q\.fasta: .*{cause}"):
        as_query(tmp_path / "q.fasta")


@pytest.mark.parametrize("path", ["qeury.fasta", "query", "Query1", "data/MKTAYIAKQRQISFVKSHFSRQ"])
def test_a_mistyped_path_is_never_a_sequence(path):
    with pytest.raises(InputError, match="No such file"):
        as_query(path)


def test_a_structure_is_not_taken_for_queries(data):
    with pytest.raises(InputError, match="is a structure"):
        as_queries(data / "1HYH.pdb.gz")


def test_pdb_mmcif_and_biopython_agree(capsid, examples, data):
    with gzip.open(examples / "templates/1A8O.pdb.gz", "rt") as file:
        chain = PDBParser(QUIET=True).get_structure("1A8O", file)[0]["A"]
    assert capsid.sequence.startswith("MDIRQGPKEPFRDY")  # the first is a selenomethionine
    for other in (as_template(data / "1A8O.cif.gz"), as_template(chain)):
        assert (other.sequence, other.numbers) == (capsid.sequence, capsid.numbers)
        assert_allclose(other.alpha_carbons, capsid.alpha_carbons, atol=1e-3)


def test_dna_and_later_models_are_left_out(data):
    template = as_template(data / "1LCD.pdb.gz")
    assert (template.name, template.chain, len(template)) == ("1LCD", "A", 51)


def test_odd_residues(tmp_path):
    lines = [
        atom(-1, "ALA", "A", 0, alternate="A"),
        atom(-1, "ALA", "A", 0.5, alternate="B"),
        atom(1, "HIE", "A", 3.8),
        atom(1, "SEP", "A", 7.6, "HETATM", code="A"),
        atom(2, "CA", "A", 11, "HETATM", name="CA  "),
        atom(3, "GLU", "A", 40, "HETATM"),
    ]
    (tmp_path / "t.PDB").write_text("\ufeff" + "".join(lines), "utf-8", newline="\r\n")
    template = as_template(tmp_path / "t.PDB")
    assert (template.sequence, template.numbers) == ("AHS", ("-1", "1", "1A"))
    assert_allclose(template.alpha_carbons[:, 0], [0, 3.8, 7.6])


def test_choosing_a_chain(tmp_path):
    path = tmp_path / "t.pdb"
    path.write_text(atom(1, "ALA", "A", 0) + atom(1, "GLY", "B", 9) + atom(2, "SER", "B", 12.8))
    assert as_template(path).name == "t_B"
    assert as_template(path, "A").sequence == "A"
    with pytest.raises(InputError, match="no protein chain 'C'; it has 'A', 'B'"):
        as_template(path, "C")


def test_a_folder_skips_and_names_bad_files_and_keeps_names_apart(tmp_path, examples, data, caplog):
    shutil.copy(examples / "templates/1A8O.pdb.gz", tmp_path)
    shutil.copy(data / "1A8O.cif.gz", tmp_path)
    bad = {
        "cut.pdb.gz": (data / "1HYH.pdb.gz").read_bytes()[:999],
        "page.cif": b"<html>Not found</html>",
        "empty.pdb": b"",
        "water.pdb": atom(1, "HOH", "A", 0, "HETATM", name=" O  ").encode(),
    }
    for name, content in (bad | {"notes.txt": b"-", "._1A8O.pdb": b"\0"}).items():
        (tmp_path / name).write_bytes(content)
    with templates_at(tmp_path) as library:
        assert [e.name for e in library.entries()] == ["1A8O.cif.gz_A", "1A8O.pdb.gz_A"]
    assert len(caplog.messages) == len(bad)
    assert all(name in caplog.text for name in bad)


def test_two_records_of_one_protein_are_matched_and_others_are_not(capsid, dehydrogenases):
    sequence = capsid.sequence
    pairs = match_residues("HHHHHH" + sequence, sequence[:30] + sequence[38:])
    assert pairs[[0, -1]].tolist() == [[6, 0], [75, 61]]
    assert match_residues(sequence, dehydrogenases[0].sequence) is None


def test_the_authors_numbers_settle_which_side_of_a_gap_a_residue_is_on():
    assert place_resolved("MKGW", ("1", "2", "3", "7"), "MKGSSGW").tolist() == [0, 1, 2, 6]
    assert place_resolved("MKGW", ("1", "2", "6", "7"), "MKGSSGW").tolist() == [0, 1, 5, 6]
    assert place_resolved("MKGW", ("1", "2", "3", "4"), "AAAAAAA") is None
