"""Sequences, MSAs, profiles and distances, as other programs write them and people paste them."""

import io
import shutil
import subprocess
import textwrap
import zipfile

import numpy as np
import pytest
from Bio import SeqIO
from Bio.Seq import Seq
from Bio.SeqRecord import SeqRecord
from Bio.SeqUtils import seq3
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from jaxthread import InputError
from jaxthread.io.distances import read_distances
from jaxthread.io.sources import as_queries, as_query
from jaxthread.values.proteins import AMINO_ACIDS, Protein

CAPSID = "MDIRQGPKEPFRDYVDRFYKTLRAEQASQEVKNWMTETLLVQNANPDCKTILKALGPGATLEEMMTACQG"
OTHER = "ATTPIIHLKGDANILKCLRYRLSKYKQLYEQVSSTWHWTCTDGKHKNAIVTLTYISTSQRDDFLNTVKIPNTVSVSTGYMTI"
ROWS = {"q": CAPSID[:20] + "--" + CAPSID[20:], "a": "--" + CAPSID[2:20] + "GG" + OTHER[:50]}
A3M = f">q\n{CAPSID}\n>a\n--{CAPSID[2:20]}gg{OTHER[:50]}\n"
DNA = "ATGGACATCAGACAAGGACCAAAGGAACCCTTTAGAGACTATGTAGACCGGTTCTATAAA"


def written(rows, style, molecule="protein"):
    file, kind = io.StringIO(), {"molecule_type": molecule}
    SeqIO.write(
        [SeqRecord(Seq(s), n, n, "a title", annotations=kind) for n, s in rows.items()], file, style
    )
    return file.getvalue()


@pytest.fixture
def saved(tmp_path):
    def save(text, name="q.txt"):
        (tmp_path / name).write_text(text, newline="")
        return tmp_path / name

    return save


@pytest.mark.parametrize("style", ["genbank", "embl", "pir", "fasta"])
@pytest.mark.parametrize("end", ["\n", "\r\n", " \n", "\n \n"])
def test_database_records_give_their_ids_and_sequences(saved, style, end):
    text = "\n" + written({"one": CAPSID, "two": OTHER}, style)
    for source in (saved(text.replace("\n", end)), text.replace("\n", end)):
        assert [(q.name, q.sequence) for q in as_queries(source)] == [
            ("one", CAPSID),
            ("two", OTHER),
        ]


@pytest.mark.parametrize(
    ("more", "name"), [("", "CA_HIV1"), ("AC   P12497; Q1;\nDE   x\n", "P12497")]
)
def test_a_uniprot_entry(more, name):
    blocks = " ".join(textwrap.wrap(CAPSID, 10))
    query = as_query(
        f"ID   CA_HIV1   Reviewed;  70 AA.\n{more}SQ   SEQUENCE   70 AA;\n     {blocks}\n//\n"
    )
    assert (query.name, query.sequence) == (name, CAPSID)


def test_modellers_alignment_gives_its_target():
    template = f"C; a note\n>P1;t\nstructureX:t:1:A:70:A::::\n{ROWS['a']}*\n\nC; another\n"
    query = as_query(f"{template}>P1;q\nsequence:q::::::::\n{ROWS['q']}*\n")
    assert (query.name, query.sequence, query.profile) == ("q", CAPSID, None)


@pytest.mark.parametrize(
    "style",
    [
        "clustal",
        "phylip",
        "phylip-relaxed",
        "phylip-sequential",
        "stockholm",
        "nexus",
        "pir",
        "fasta",
    ],
)
def test_an_alignment_in_any_format_is_one_msa(saved, style):
    query = as_query(saved(written(ROWS, style)))
    assert (query.name, query.sequence, query.a3m) == ("q", CAPSID, A3M)


@given(
    st.sampled_from([10, 20, 30, 50, 60, 80]),
    st.sampled_from([5, 10, 100]),
    st.sampled_from(["{}", "{1:>4} {0}", "{0} {2}", "  {}\n"]),
    st.sampled_from([str.upper, str.lower]),
    st.sampled_from(["", "*", "\n\n"]),
)
def test_a_bare_sequence_may_be_wrapped_and_numbered(width, block, layout, case, end):
    lines = [
        layout.format(" ".join(textwrap.wrap(line, block)), i * width + 1, i * width + len(line))
        for i, line in enumerate(textwrap.wrap(OTHER, width))
    ]
    assert as_query(case("\n".join(lines)) + end).sequence == OTHER


@pytest.mark.parametrize("text", [" ", "-", ""])
@pytest.mark.parametrize("header", ["", ">q\n"])
def test_three_letter_codes_are_translated(text, header):
    codes = text.join(textwrap.wrap(seq3(CAPSID), 3))
    assert as_query(header + codes).sequence == as_query(header + codes.upper()).sequence == CAPSID


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{OTHER}\n{CAPSID}\n", "several sequences"),
        (f"{CAPSID}\n{OTHER}\n", "several sequences"),
        (f"{CAPSID}\n{CAPSID.replace('K', 'A')}\n", "several sequences"),
        (f"CAPSID\n{CAPSID}\n", "a title"),
        (f"my capsid protein\n{CAPSID}\n", "words"),
        (f"capsid {CAPSID}\n", "words"),
        (f"{OTHER} capsid\n", "words"),
        (f"CA\t{CAPSID}\nDB\t{OTHER}\n", "table"),
        (f"name,sequence\nCA,{CAPSID}\n", "table"),
        (f"P12497\n{CAPSID}\n", "a name"),
        (f">q capsid of\nHuman immunodeficiency virus\n{CAPSID}\n", "below its '>' line"),
        (f">P1;q\n{CAPSID}\n{OTHER}*\n", "second line is its title"),
        (written({"q": CAPSID}, "genbank")[:-20], "not a whole GenBank"),
        (written({"q": CAPSID}, "embl")[:-90], "not a whole EMBL"),
        (written(ROWS, "stockholm").removesuffix("//\n"), "cut short"),
        (written({"q": DNA}, "genbank", "DNA"), "DNA"),
        (f">q\n{DNA.replace('GGA', 'GRY')}\n", "DNA.*--protein"),
        (">primer\nGGNYTNGAYATGWSNAARCAYTTYGCNMGNACNCC\n", "DNA"),
        (f">q\n{DNA * 100}\n", "DNA"),
        (f"{A3M}\0>other\n{OTHER}\n\0", "alignments of q and of other"),
    ],
    ids=lambda value: value[:12],
)
def test_what_is_not_plainly_a_protein_is_refused_with_the_cause(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        as_queries(saved(text, "q.a3m" if "\0" in text else "q.txt"))


def test_proteins_of_few_letters(saved):
    for sequence in ("GAGAGS" * 10, "GGGGS" * 5):
        assert as_query(sequence).sequence == sequence
    for source in ("GA" * 20, Seq("GA" * 20), saved(">q\n" + "GA" * 20)):
        assert as_query(source, protein=True).sequence == "GA" * 20
        with pytest.raises(InputError, match="protein=True"):
            as_query(source)


@pytest.mark.parametrize(
    "second", [OTHER[:69] + "-", OTHER[:30] + "-" + OTHER[30:69], CAPSID[:69] + "-"]
)
def test_a_stray_dash_does_not_make_two_queries_an_alignment(second):
    assert [q.name for q in as_queries(f">a\n{CAPSID}\n>b\n{second}\n")] == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("q.a3m", f"#q\n>q_consensus\n{OTHER[:70]}\n{A3M}"),
        ("q.a3m", f">Consensus\n{'x' * 70}\n{A3M}"),
        ("q.a3m", f"{A3M}\0\n"),
        ("q.a3m", f">q\n{CAPSID}\n\0{A3M}\0"),
        ("q.fasta", A3M),
        ("q.a3m", f">q\nmd{ROWS['q'][2:]}\n>a\n{ROWS['a'][2:]}\n"),
        ("q.sto", f"# STOCKHOLM 1.0\nq {ROWS['q']}*\na ~~{ROWS['a'][2:]}~\n//\n"),
    ],
    ids=range(7),
)
def test_what_programs_add_to_an_msa_changes_nothing(saved, name, text):
    query, plain = as_query(saved(text, name)), as_query(saved(A3M, "plain.a3m"))
    assert (query.name, query.sequence, query.a3m) == ("q", CAPSID, A3M)
    assert_array_equal(query.profile.log_odds, plain.profile.log_odds)


def test_a_gap_in_an_a3ms_query_and_a_consensus_as_its_query_are_mentioned(saved, caplog):
    query = as_query(saved(">q\nMKT-AY\n>a\nMRggTIA-\n", "q.a3m"))
    assert query.a3m == ">q\nMKTAY\n>a\nMRggTiA-\n"
    assert "after residue 3" in caplog.text
    assert as_query(saved(A3M.replace(">q", ">cluster_consensus"), "q.a3m")).sequence == CAPSID
    assert "is a consensus" in caplog.text


def test_an_hhms_protein_is_its_first_sequence_and_not_its_states(saved):
    states = "".join(
        f"{letter} {i}\t"
        + "*\t" * i
        + "0\t"
        + "*\t" * (19 - i)
        + f"{i}\n 0 * * * * * * 1000 0 0\n\n"
        for i, letter in enumerate("AC-E", 1)
    )
    rows = ">Consensus\nxxxx\n>q_consensus\nACDE\n>q\nMKwy-\nT\n>a\nACDE\n"
    text = (
        f"HHsearch 1.5\nNAME  q\nSEQ\n{rows}#\nHMM {' '.join(AMINO_ACIDS)}\n M->M\n 0\n{states}//\n"
    )
    query = as_query(saved(text))
    assert query.sequence == "MKWYT"
    assert np.argwhere(query.profile.frequencies).tolist() == [[0, 1], [1, 2], [4, 4]]


@pytest.mark.skipif(not shutil.which("hhmake"), reason="needs HH-suite")
def test_hhmakes_choice_of_columns_does_not_change_the_query(saved):
    path = saved(
        written(ROWS | {"b": ROWS["a"].replace("T", "S"), "c": ROWS["a"]}, "fasta"), "q.fas"
    )
    options = ["-M", "50", "-add_cons", "-v", "0"]
    subprocess.run(["hhmake", "-i", path, "-o", path.with_suffix(".hhm"), *options], check=True)
    assert as_query(path.with_suffix(".hhm")).sequence == CAPSID


def test_a_pssm_that_was_cut_short_is_refused(saved):
    rows = "".join(f"{i} {a} " + " -1" * 20 + "  5" * 20 + "\n" for i, a in enumerate(CAPSID, 1))
    text = f"\nLast position-specific\n  {'  '.join(AMINO_ACIDS * 2)}\n{rows}\n    K   Lambda\n"
    assert as_query(saved(text)).sequence == CAPSID
    for end in (text.index("41 V"), len(text) // 2):
        with pytest.raises(InputError, match="cut short"):
            as_query(saved(text[:end]))


@pytest.mark.parametrize("end", ["ENDMDL\nEND\n", "MODEL 2\n3 30 0 8 0.5\nEND\n", ""])
def test_an_rr_files_first_model_may_end_in_any_way(saved, end):
    path = saved("PFRMAT RR\nMODEL 1\n 1 20 0 8 0.9\n" + end, "q.rr")
    assert read_distances(path, Protein(name="q", sequence=CAPSID)).pairs.tolist() == [[0, 19]]


def test_an_npzs_far_bin_may_be_first_or_last(capsid, tmp_path):
    lengths = np.linalg.norm(capsid.alpha_carbons[:, None] - capsid.alpha_carbons, axis=-1)
    np.fill_diagonal(lengths, 99)
    last = np.eye(37, dtype=np.float16)[((lengths - 2) / 0.5).astype(int).clip(0, 36)]
    for shares in (last, np.roll(last, 1, -1)):
        np.savez_compressed(tmp_path / "q.npz", dist=shares)
        found = read_distances(tmp_path / "q.npz", capsid).probabilities
        assert_allclose(found.argmax(-1), (lengths - 3).astype(int).clip(0, 13))


def test_an_npzs_shape_is_refused_before_it_is_unpacked(capsid, tmp_path):
    with zipfile.ZipFile(tmp_path / "q.npz", "w") as archive, archive.open("dist.npy", "w") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6, 37)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(InputError, match="has the shape"):
        read_distances(tmp_path / "q.npz", capsid)
