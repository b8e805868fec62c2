"""An alignment that the user gives is read pair for pair, or refused where it goes wrong."""

import gzip
from dataclasses import replace

import numpy as np
import pytest
from Bio import Align
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from jaxthread import Alignment, InputError, read_alignments
from jaxthread.io.coordinates import as_pdb, write_chain
from jaxthread.io.formats import write_alignments
from jaxthread.io.sources import as_template
from jaxthread.values.proteins import Protein

QUERY = Protein(name="q", sequence="MSTKELIDLAKRYNPWEGFVHAQCDSLKEM")


@pytest.fixture(scope="module")
def files(examples):
    return [examples / "templates" / name for name in ("1A8O.pdb.gz", "4CUP.cif.gz")]


@pytest.fixture(scope="module")
def templates(files):
    return [as_template(path) for path in files]


def aligned(template, rows=range(3, 20), columns=(*range(5, 12), *range(20, 30))):
    pairs = np.array([*zip(sorted(rows), sorted(columns), strict=False)])
    return Alignment(QUERY, template, pairs, np.full(len(pairs), 0.3), 0.0, 0.1)


@pytest.mark.parametrize("ending", ["fasta", "a3m", "pir", "fa.gz"])
@given(st.lists(st.sets(st.integers(0, 29), min_size=1), min_size=4, max_size=4))
def test_what_we_write_comes_back(tmp_path_factory, templates, ending, sets):
    written = [aligned(templates[0], *sets[:2]), aligned(templates[1], *sets[2:])]
    write_alignments(path := tmp_path_factory.mktemp("a") / f"a.{ending}", written)
    for order in (slice(None), slice(None, None, -1), slice(1), slice(1, 2)):
        found = read_alignments(path, QUERY, *templates[order])
        for ours, theirs in zip(written[order], found, strict=True):
            assert_array_equal(ours.pairs, theirs.pairs)
            assert (theirs.confidence == 1).all()
            assert theirs.probability > 0.999


def test_a_rows_name_chooses_its_file_and_its_chain(tmp_path, capsid):
    """Both chains of the first file are one protein, and the second lacks its start."""
    whole, short = (
        as_pdb(one, True).splitlines(True) for one in (capsid, capsid.between("160-220"))
    )
    second = [f"{line[:21]}B{line[22:]}" for line in short if line.startswith("ATOM")]
    (tmp_path / "t.pdb").write_text("".join(whole[:-1] + second))
    (tmp_path / "t_2.pdb").write_text("".join(whole))
    row = capsid.sequence[9:39]
    (tmp_path / "a.fa").write_text(f">q\n{QUERY.sequence}\n>t_2\n{row}\n>t_B\n{row}\n")
    found = read_alignments(tmp_path / "a.fa", QUERY, tmp_path / "t.pdb", tmp_path / "t_2.pdb")
    assert [(one.template.name, one.pairs[0, 1]) for one in found] == [("t_B", 0), ("t_2", 9)]


def test_a_pir_file_finds_its_structures_and_keeps_them_safe(tmp_path, templates):
    written = aligned(templates[1])
    written.write(tmp_path / "a.pir")
    (found,) = read_alignments(tmp_path / "a.pir", QUERY.sequence)
    assert found.rows() == written.rows()
    with pytest.raises(InputError, match="is also an input"):
        found.write(tmp_path / "a.template.4CUP.pdb", "fasta")
    (tmp_path / "a.template.4CUP.pdb").unlink()
    with pytest.raises(InputError, match=r"no structure a\.template\.4CUP lies beside"):
        read_alignments(tmp_path / "a.pir", QUERY.sequence)


def test_rows_as_other_programs_and_people_write_them(tmp_path, files, templates):
    written = aligned(templates[0])
    ours, theirs = written.rows()
    clustal = written.to_biopython()[::-1]
    with (tmp_path / "c.aln").open("w") as file:
        Align.write(clustal, file, "clustal")
    texts = {
        "other names": f">x y\n{ours}\n>q\n{theirs}\n",
        "the template first": f">t\n{theirs}\n>s\n{ours}\n",
        "typed": f">q\r\n{ours[:9].lower()} {ours[9:]}\r\n\r\n>t\r\n{theirs.replace('-', '.')}*",
        "an MSA": f">q\n{ours}\n>other\n{ours.replace('K', 'R')}\n>1a8o_A\n{theirs}\n",
        "local": f">q\n{ours[8:-50]}\n>t\n{theirs[8:-50]}\n",
        "clustal": (tmp_path / "c.aln").read_text(),
    }
    for kind, text in texts.items():
        (tmp_path / "a.txt.gz").write_bytes(gzip.compress(text.encode()))
        (found,) = read_alignments(tmp_path / "a.txt.gz", QUERY, files[0])
        assert_array_equal(found.pairs, written.pairs, kind)


def test_a_row_may_hold_the_residues_that_were_not_resolved(tmp_path, capsid):
    kept = np.r_[0:10, 15 : len(capsid)]
    gapped = replace(
        capsid,
        sequence=capsid.sequence[:10] + capsid.sequence[15:],
        alpha_carbons=capsid.alpha_carbons[kept],
        numbers=capsid.numbers[:10] + capsid.numbers[15:],
        atoms=None,
        b_factors=None,
    )
    write_chain(tmp_path / "t.pdb", gapped)
    (tmp_path / "a.fa").write_text(f">q\n{QUERY.sequence}\n>t\n{capsid.sequence[:30]}\n")
    (found,) = read_alignments(tmp_path / "a.fa", QUERY, tmp_path / "t.pdb")
    assert_array_equal(found.pairs, np.c_[kept[:25], np.arange(25)])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("PKEPF", "PKWPF", "row 1A8O has W as its residue 9, where 1A8O has E 159"),
        ("MDIRQ", "ADIRQ", "row 1A8O has A as its residue 1, where 1A8O has M 151"),
        ("MDIRQ", "MD-RQ", "row 1A8O has R as its residue 3, where 1A8O has I 153"),
        ("ELIDL", "ELVDL", "row q has V as its residue 7, where the query has I 7"),
        ("PKEPF", "PK-EPF", r"1A8O has \d+ columns and q has"),
        ("PKEPF", "PK?PF", "not an amino acid or a gap"),
        (">1A8O\n", "", "two rows or more"),
    ],
)
def test_a_wrong_row_is_refused_at_its_first_fault(tmp_path, files, templates, old, new, message):
    (tmp_path / "a.fa").write_text(aligned(templates[0]).format("fasta").replace(old, new))
    with pytest.raises(InputError, match=rf"a\.fa: .*{message}"):
        read_alignments(tmp_path / "a.fa", QUERY, files[0])


def test_the_command_keeps_the_alignment_safe(tmp_path, command, files, templates):
    aligned(templates[0]).write(path := tmp_path / "a.json", "fasta")
    start = "model", QUERY.sequence, "-o", tmp_path / "m.pdb"
    for arguments, message in (
        ((files[0], "--alignment", path, "--pae", path), "is also an input"),
        ((files[0], "--alignment", path, "--anchor", "1:151"), "takes no --anchor"),
        ((files[0], "--replacement", tmp_path / "m.pdb"), "a file of their own"),
        (("--alignment", path), "name the templates"),
    ):
        assert message in command(*start, *arguments)[0]
