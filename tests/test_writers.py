import csv
import io
import json
import os
from dataclasses import replace

import numpy as np
import pytest
from Bio import Align

from jaxthread import Alignment, Hit
from jaxthread.io.alignments import as_fasta, as_json, as_text
from jaxthread.io.hits import as_table
from jaxthread.io.names import folder_names
from jaxthread.io.text import write_text
from jaxthread.runtime.files import replacing
from jaxthread.values.proteins import Protein, Template


@pytest.fixture
def alignment():
    numbers = ("-2", "-1", "7", "7A", "8")
    template = Template(name="t", sequence="GKWAY", alpha_carbons=np.zeros((5, 3)), numbers=numbers)
    pairs, confidence = np.array([[1, 1], [4, 3]]), np.array([1.0, 0.35])
    return Alignment(Protein(name="q", sequence="MKTTS"), template, pairs, confidence, 0.0, 0.25)


def test_fasta_and_json_hold_the_pairs(alignment):
    columns = Align.read(io.StringIO(as_fasta([alignment])), "fasta").indices.T
    assert columns[(columns >= 0).all(1)].tolist() == json.loads(as_json([alignment]))["pairs"]
    assert alignment.rows() == ("M-KTT-S-", "-GK--WAY")


def test_text_uses_the_authors_numbers(alignment):
    assert as_text([alignment]).splitlines() == [
        "q against t: probability 0.500, expected TM-score 0.25, 2 pairs, 50% identical",
        "",
        "query          2 KTT-S 5",
        "template      -1 K--WA 7A",
        "confidence       9   3",
    ]


def test_names_stay_text_in_the_table(alignment):
    hostile = replace(alignment, template=replace(alignment.template, name="=1+1\t\x1b[0m"))
    (row,) = csv.DictReader(
        io.StringIO(as_table([Hit("", 0.5, 0.25, hostile, 1.0)])), dialect="excel-tab"
    )
    assert (row["template"], row["template_start"]) == ("'=1+1__[0m", "-1")


def test_folder_names_are_safe_and_distinct():
    names = folder_names(["sp|P69905|HBA_HUMAN", "../x", "..", "a|b", "A/B"])
    assert names == ["sp_P69905_HBA_HUMAN", "_._x", "__", "a_b", "A_B_2"]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def write_half():
        with replacing(tmp_path / "hits.tsv") as scratch:
            scratch.write_text("half")
            raise OSError(28, "No space left on device")

    (tmp_path / "hits.tsv").write_text("old")
    with pytest.raises(OSError, match=r"No space.*hits\.tsv"):
        write_half()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_link_or_a_pipe_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "file")
    write_text(tmp_path / "link", "text")
    assert (tmp_path / "file").read_text() == "text"
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    write_text(tmp_path / "pipe", "text")
    assert os.read(reader, 9) == b"text"
    os.close(reader)
