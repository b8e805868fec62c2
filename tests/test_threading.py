"""The public functions and commands, with the shipped weights on real proteins."""

import csv
import gzip
import io
import json
import runpy
import shutil
import subprocess
import sys

import gemmi
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxthread
from eval.accuracy import recall_precision_f1
from eval.peers import needleman_wunsch
from jaxthread.io.structure import read_template
from jaxthread.modelling.measures import tm_score
from train.references import tm_align


def test_the_example(command, examples, dehydrogenases, tmp_path):
    templates = shutil.copytree(examples / "templates", tmp_path / "templates")
    (templates / "broken.cif").write_text("not a structure")
    arguments = "thread", examples / "query.fasta", templates, "-o", templates / "out"
    command(*arguments)
    assert "1 of 1 queries were done already" in command(*arguments)[2]
    # Now it is done again, and must not take the first run's structures for templates.
    (templates / "out/1HYH/report.html").unlink()
    code, output, messages = command(*arguments)
    assert (code, output) == (0, "")
    assert "broken.cif" in messages

    results = templates / "out/1HYH"
    with (results / "hits.tsv").open() as file:
        best, *others = csv.DictReader(file, dialect="excel-tab")
    assert (best["query"], best["template"], len(others)) == ("1HYH", "5MDH", 4)
    assert float(best["probability"]) > 0.9
    assert all(float(hit["probability"]) < 0.1 for hit in others)
    assert (results / "alignments.fasta").read_text().count(">") == 10
    assert "5MDH" in (results / "report.html").read_text()

    native, model = dehydrogenases[0], read_template(results / "model.pdb")
    assert model.sequence == native.sequence
    assert tm_score(model.alpha_carbons, native.alpha_carbons, len(native)) > 0.75


def test_runs_into_the_templates_folder_keep_apart(command, capsid, data, tmp_path):
    shutil.copy(data / "1A8O.cif.gz", tmp_path)
    out = tmp_path / "out"
    for sequence in (capsid.sequence, capsid.sequence[1:]):
        assert command("thread", sequence, tmp_path, "-o", out)[0] == 0
    for name, length in (("query", 70), ("query_2", 69)):
        assert len(read_template(out / name / "model.pdb")) == length
        assert (out / name / "hits.tsv").read_text().count("\n") == 2
    assert "done already" in command("thread", capsid.sequence[1:], tmp_path, "-o", out)[2]


def test_the_format_follows_the_ending(command, capsid, data, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(capsid.sequence.encode())))
    assert command("align", "-", data / "1A8O.cif.gz", "-o", "-")[1].startswith("query against")
    for job, name, start in [
        ("align", "x.pir", ">P1;"),
        ("align", "x.out", "query against"),
        ("search", "x.tsv.gz", "query\ttemplate"),
        ("search", "x.fasta", ">query"),
        ("model", "x.cif.gz", "data_"),
    ]:
        assert command(job, capsid.sequence, data / "1A8O.cif.gz", "-o", tmp_path / name)[0] == 0
        with (gzip.open if name.endswith(".gz") else open)(tmp_path / name, "rt") as file:
            assert file.read().startswith(start)


def test_a_result_does_not_overwrite_what_it_was_made_from(capsid, data, tmp_path):
    (query := tmp_path / "q.fa").write_text(f">q\n{capsid.sequence}\n")
    template = shutil.copy(data / "1A8O.cif.gz", tmp_path)
    with pytest.raises(jaxthread.InputError, match="also an input"):
        jaxthread.align(query, template).write(query)
    with pytest.raises(jaxthread.InputError, match="also an input"):
        jaxthread.build_model(jaxthread.search(query, tmp_path)).write(template)


def test_a_remote_homolog_aligns_better_than_by_sequence(dehydrogenases):
    query, template = dehydrogenases
    reference = tm_align(query, template)
    alignment = jaxthread.align(query.sequence, template)
    ours, theirs = (
        recall_precision_f1(pairs, reference.matches())[0]
        for pairs in (alignment.pairs, needleman_wunsch(query.sequence, template.sequence))
    )
    assert ours > max(0.8, theirs + 0.1)
    assert alignment.expected_tm == pytest.approx(reference.tm_query, abs=0.12)
    assert (np.diff(alignment.pairs, axis=0) > 0).all()


def test_a_protein_aligns_to_its_own_structure_exactly(capsid, dehydrogenases):
    proteins = (capsid, *dehydrogenases)
    for alignment in jaxthread.align_many((p.sequence, p) for p in proteins):
        assert alignment.pairs.tolist() == [[i, i] for i in range(len(alignment.query))]


def test_align_many_is_align_in_order(capsid, examples):
    other = examples / "templates/1A7G.cif.gz"
    pairs = [(capsid.sequence[i:], template) for i in (0, 9, 3) for template in (capsid, other)]
    for pair, batched in zip(pairs, jaxthread.align_many(pairs), strict=True):
        alone = jaxthread.align(*pair)
        assert_array_equal(batched.pairs, alone.pairs)
        assert_allclose(batched.confidence, alone.confidence, atol=1e-3)
    assert jaxthread.align_many([]) == []


def test_all_that_is_returned_can_write_and_draw_itself(capsid, data):
    (repeat,) = jaxthread.align_repeats(capsid.sequence, capsid, most=1)
    hits = jaxthread.search(capsid.sequence, data / "1A8O.cif.gz")
    model = jaxthread.build_model(hits)
    assert model.alignments == (hits[0].alignment,)
    assert all(isinstance(a, jaxthread.Alignment) for a in (repeat, *model.alignments))
    assert (type(hits[0]), type(model)) == (jaxthread.Hit, jaxthread.Model)
    assert all("1A8O" in shown._repr_html_() for shown in (repeat, hits, hits[0], model))


def test_a_single_residue_still_gives_a_result(capsid):
    alignment = jaxthread.align("W", capsid)
    assert len(alignment.pairs) == 1
    assert alignment.probability < 0.5


def test_of_different_chains_the_best_fit_is_used_and_named(command, capsid, examples, tmp_path):
    structure = gemmi.read_structure(str(examples / "templates/1A7G.cif.gz"))
    structure[0].add_chain(gemmi.read_structure(str(examples / "templates/1A8O.pdb.gz"))[0]["A"])
    structure.write_minimal_pdb(str(tmp_path / "both.pdb"))
    _, output, _ = command("align", capsid.sequence, tmp_path / "both.pdb")
    assert "Of 2 different chains, A (1.00) fits best" in output
    part = jaxthread.align(capsid.sequence, tmp_path / "both.pdb", chain="a", residues="161-210")
    assert part.pairs.tolist() == [[i + 10, i] for i in range(50)]
    assert part.template.in_full()[1][0] == 10
    with pytest.raises(jaxthread.InputError, match="needs a chain to be named, of E, A"):
        jaxthread.align(capsid.sequence, tmp_path / "both.pdb", residues="161-210")


def test_one_bad_query_loses_no_other(command, capsid, data, tmp_path):
    (tmp_path / "q.fa").write_text(f">bad\nMK?T\n>good\n{capsid.sequence}\n")
    code, output, messages = command(
        "align", tmp_path / "q.fa", data / "1A8O.cif.gz", "--format", "json"
    )
    assert code == 1
    assert "q.fa: bad has '?'" in messages
    assert json.loads(output)["query"] == "good"


def test_an_input_is_never_overwritten(command, examples, tmp_path):
    query = shutil.copy(examples / "query.fasta", tmp_path)
    code, *_ = command("align", query, examples / "templates/1A8O.pdb.gz", "-o", query)
    assert "would be overwritten" in code


def test_bad_input_is_one_line_and_loads_no_jax(examples):
    arguments = [
        "-X",
        "importtime",
        "-m",
        "jaxthread",
        "align",
        examples / "query.fasta",
        "nope.pdb",
    ]
    run = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    lines = run.stderr.splitlines()
    assert run.returncode == 1
    assert [line for line in lines if not line.startswith("import time")] == [
        "jaxthread: nope.pdb: No such file or directory"
    ]
    assert not any(line.endswith(" jax") for line in lines)


def test_the_substitution_matrix_example(examples):
    result = runpy.run_path(str(examples / "learn_substitution_matrix.py"))
    assert result["correlation"] > 0.85
    assert result["params"]["opening"] == pytest.approx(-3, abs=0.3)
