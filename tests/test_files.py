"""Users' files are never lost, and no file makes us hang. None of this needs a network."""

import gzip
import os
import shutil
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import jaxthread
from jaxthread import Alignment, InputError, Model
from jaxthread.cli.jobs import Job, digest_of_run
from jaxthread.io import overwriting, text
from jaxthread.io.results import holds_results, result_folders, write_results
from jaxthread.io.structure import read_template
from jaxthread.io.text import read_text, write_text
from jaxthread.library.indexing import add_files, templates_at
from jaxthread.library.store import open_library
from jaxthread.values.model import ATOMS
from jaxthread.values.proteins import Protein

QUERY = Protein(name="q", sequence="MDIRQGPKEPFRDYVDRFYKTLRAEQASQEVKNW")


@pytest.fixture
def model(capsid):
    query = Protein(name="q", sequence=capsid.sequence, a3m=f">q\n{capsid.sequence}\n")
    alignment = Alignment(query, capsid, np.column_stack([range(70)] * 2), np.ones(70), 3.0, 0.9)
    atoms = np.stack([capsid.atom(name) for name in ATOMS], 1)
    return Model(capsid.sequence, atoms, np.linspace(0.6, 0.9, 70), (alignment,))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def thread(output, query=QUERY, run="1", names=("hits.tsv", "handoff/view.pml"), inputs=()):
    """What the command does with its results, which here say only who wrote them."""
    (folder,) = result_folders(output, [query])
    files = dict.fromkeys(names, f"{run} {query.name} {query.sequence}\n")
    return write_results(folder, query, run, files, inputs)


@pytest.mark.parametrize(
    "arguments",
    [
        "search q.fa lib -o lib/library.sqlite",
        "search q.fa pdb -o pdb/deep/1A8O.cif.gz",
        "search q.fa pdb -o pdb/deep/1A8O.a3m",
        "search q.fa links -o pdb/deep/1A8O.cif.gz",
        "search q.fa pdb -o links/q.fa",
        "realign q.fa h.hhr pdb -o pdb/deep/1A8O.cif.gz",
        "align q.fa pdb/deep/1A8O.cif.gz --weights w -o w/config.json",
        "model q.fa pdb/deep/1A8O.cif.gz -o links/t.cif.gz",
        "merge h.hhr -o h.hhr",
    ],
)
def test_no_input_is_overwritten(command, data, tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    for name in ("q.fa", "h.hhr", "pdb/deep/1A8O.a3m", "w/config.json"):
        write_text(Path(name), f">q\n{QUERY.sequence}\n")
    shutil.copy(data / "1A8O.cif.gz", "pdb/deep")
    Path("links").mkdir()
    Path("links/t.cif.gz").symlink_to("../pdb/deep/1A8O.cif.gz")
    Path("links/q.fa").symlink_to("../q.fa")
    with open_library(Path("lib"), create=True) as library:
        add_files(library, Path("pdb"))
    before = contents(tmp_path)
    assert "is also an input" in command(*arguments.split())[0]
    assert contents(tmp_path) == before


@pytest.mark.parametrize("earlier", [False, True])
def test_a_file_that_the_user_made_or_changed_stops_the_writing(tmp_path, earlier):
    if earlier:
        thread(tmp_path)
    write_text(tmp_path / "q/handoff/view.pml", "mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"view\.pml: would be overwritten"):
        thread(tmp_path, run="2")
    assert before.items() <= contents(tmp_path).items()
    assert (tmp_path / "q/hits.tsv").exists() == earlier


def test_a_new_run_removes_only_what_the_last_one_wrote(tmp_path):
    folder = thread(tmp_path, names=["hits.tsv", "stale", "edited", "input"])
    mine = ["edited", f".{'0' * 32}.txt", f".jaxthread-{'0' * 16}.tsv"]
    for name in mine:
        (folder / name).write_text("mine")
    thread(tmp_path, run="2", names=["hits.tsv"], inputs=(folder / "input",))
    assert {p.name for p in folder.iterdir()} == {".jaxthread-results", "hits.tsv", "input", *mine}
    with pytest.raises(InputError, match="also an input"):
        thread(tmp_path, run="3", inputs=(folder / "hits.tsv",))


def test_a_killed_run_is_taken_over_and_leaves_no_scratch(tmp_path, monkeypatch):
    def dies(path, data, token=None, write=overwriting.write_bytes):
        if path.name == "view.pml":
            overwriting.scratch_for(path, token).write_bytes(data)
            raise KeyboardInterrupt
        write(path, data, token)

    folder = thread(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(overwriting, "write_bytes", dies)
        with pytest.raises(KeyboardInterrupt):
            thread(tmp_path, run="2")
    assert not any(holds_results(folder, run) for run in "12")
    assert holds_results(thread(tmp_path, run="3"), "3")
    assert len(contents(tmp_path)) == 3


@pytest.mark.parametrize(("pattern", "size"), [("hits.tsv", 0), ("hits.tsv", 9), ("*", 0)])
def test_outputs_that_were_cut_short_are_made_again(tmp_path, pattern, size):
    folder = thread(tmp_path)
    before = contents(tmp_path)
    for path in filter(Path.is_file, folder.rglob(pattern)):
        os.truncate(path, size)
    assert not holds_results(folder, "1")
    thread(tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("first", "second", "sequence", "folders"),
    [
        ("a|b", "a_b", QUERY.sequence, ["a_b", "a_b_2"]),
        ("a", "A", QUERY.sequence, ["a", "A_2"]),
        ("query", "query", QUERY.sequence[1:], ["query", "query_2"]),
        ("a", "a", QUERY.sequence[::-1], ["a", "a_2"]),
        ("a", "a", QUERY.sequence[1:], ["a", "a"]),
    ],
)
def test_each_query_keeps_its_own_folder(tmp_path, first, second, sequence, folders):
    queries = replace(QUERY, name=first), Protein(name=second, sequence=sequence)
    for _ in range(2):
        assert [thread(tmp_path, query).name for query in queries] == folders


def test_two_runs_that_chose_one_folder_at_once_keep_apart(tmp_path):
    queries = [replace(QUERY, name=name) for name in ("a|b", "a_b")]
    written = [write_results(tmp_path / "a_b", q, "1", {"hits.tsv": q.name}, ()) for q in queries]
    assert [(folder / "hits.tsv").read_text() for folder in written] == ["a|b", "a_b"]


def test_results_of_the_first_format_are_taken_over(tmp_path):
    files = {"hits.tsv": "old", "alignments.fasta": f">q\n-{QUERY.sequence}\n", ".done": "1 2 q\n"}
    for name, content in files.items():
        write_text(tmp_path / "q" / name, content)
    assert thread(tmp_path, replace(QUERY, name="Q")).name == "Q_2"
    assert holds_results(thread(tmp_path), "1")
    assert not (tmp_path / "q/.done").exists()


def test_the_language_model_and_insertions_decide_whether_a_query_is_done(tmp_path, monkeypatch):
    def digest(folder=None, a3m=">q\nMK\n>a\nMK\n"):
        with open_library(None) as library:
            run = digest_of_run(library, None, folder)
        return Job(replace(QUERY, a3m=a3m), tmp_path, run).digest()

    monkeypatch.delenv("JAXTHREAD_LANGUAGE_MODEL", raising=False)
    digests = [digest(), digest(a3m=">q\nMK\n>a\nMggK\n")]
    for tensors in "12":
        for name in ("config.json", "model.safetensors"):
            (tmp_path / name).write_text(tensors)
        digests.append(digest(tmp_path))
    monkeypatch.setenv("JAXTHREAD_LANGUAGE_MODEL", str(tmp_path))
    assert (len(set(digests)), digest()) == (4, digests[-1])


def test_a_handoff_replaces_its_own_files_and_no_others(model, tmp_path):
    write_text(tmp_path / "query.a3m", ">mine\nMK\n")
    with pytest.raises(InputError, match=r"query\.a3m: would be overwritten"):
        model.hand_off(tmp_path)
    assert len(contents(tmp_path)) == 1
    (tmp_path / "query.a3m").unlink()
    model.hand_off(tmp_path)
    replace(model, atoms=model.atoms + 1).hand_off(tmp_path)
    moved = read_template(tmp_path / "colabfold/mod1.cif").alpha_carbons
    assert moved == pytest.approx(model.alpha_carbons + 1, abs=1e-3)


def test_pir_replaces_its_own_coordinates_and_not_the_users(model, capsid, tmp_path):
    (alignment,), beside = model.alignments, tmp_path / "x.template.1A8O.pdb"
    alignment.write(tmp_path / "x.pir")
    shifted = replace(capsid, alpha_carbons=capsid.alpha_carbons + 1)
    replace(alignment, template=shifted).write(tmp_path / "x.pir.gz")
    beside.write_text(beside.read_text() + "REMARK mine\n")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"1A8O\.pdb: would be overwritten"):
        alignment.write(tmp_path / "x.pir")
    assert (contents(tmp_path), len(before)) == (before, 3)


def test_what_we_wrote_is_no_template_unless_it_is_named(model, data, tmp_path):
    shutil.copy(data / "1A8O.cif.gz", tmp_path)
    for name in ("a.pdb", "b.cif.gz"):
        model.write(tmp_path / name)
    model.hand_off(tmp_path / "handoff")
    model.alignments[0].write(tmp_path / "x.pir")
    for name in ("hits.tsv", "alignments.txt", "model.pdb"):
        write_text(tmp_path / "run/q" / name, read_text(tmp_path / "a.pdb") + "REMARK edited\n")
    for source, name in ((tmp_path, "1A8O"), (tmp_path / "a.pdb", "a")):
        with templates_at(source) as library:
            assert [entry.name for entry in library.entries()] == [name]


def test_a_replaced_file_keeps_its_mode(tmp_path):
    (tmp_path / "private").touch(0o600)
    write_text(tmp_path / "private", "text")
    assert (tmp_path / "private").stat().st_mode & 0o777 == 0o600


def test_standard_output_is_appended_to_under_any_name(tmp_path):
    (tmp_path / "link").symlink_to("/dev/stdout")
    names = ["-", "/dev/stdout", "/dev/fd/1", str(tmp_path / "link")]
    program = f"from jaxthread.io.text import *\nfor n in {names}: write_text(Path(n), n + ' ')"
    (tmp_path / "log").write_text("old ")
    with (tmp_path / "log").open("a") as log:
        subprocess.run([sys.executable, "-c", program], stdout=log, check=True)
    assert (tmp_path / "log").read_text() == " ".join(["old", *names, ""])


def test_a_name_that_is_not_utf8_is_written_in_every_format(model, tmp_path):
    (alignment,) = model.alignments
    odd = replace(alignment, query=replace(alignment.query, name=os.fsdecode(b"\xe9")))
    for ending in ("txt", "fasta", "a3m", "json", "tsv", "pir"):
        odd.write(tmp_path / f"{odd.query.name}.{ending}")
    assert odd._repr_html_().encode()


@pytest.mark.parametrize("path", ["~nobody-here/q.fa", "loop/q.fa"])
def test_a_path_that_leads_nowhere_is_bad_input(capsid, tmp_path, monkeypatch, path):
    monkeypatch.chdir(tmp_path)
    Path("loop").symlink_to("loop")
    for call in (
        lambda: jaxthread.align(path, capsid),
        lambda: jaxthread.align(QUERY, path),
        lambda: jaxthread.align(QUERY, capsid, weights=path),
        lambda: jaxthread.align(QUERY, capsid, distances=path),
        lambda: jaxthread.align(QUERY, capsid, template_profile=path),
        lambda: jaxthread.search(QUERY, path),
    ):
        with pytest.raises(InputError, match=r"q\.fa"):
            call()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("search MKTAY pdb -o hits.tsv.xz", "only as .gz"),
        ("thread MKTAY pdb -o -", "a folder is needed"),
        ("align - -", "only one input"),
    ],
)
def test_what_cannot_be_done_is_refused_at_once(command, arguments, cause):
    assert cause in command(*arguments.split())[0]


def test_a_file_past_the_limit_is_refused_without_being_held(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "MOST_BYTES", 2**27)
    member = gzip.compress(b"A" * 2**22)
    (tmp_path / "bomb.fa.gz").write_bytes(member * 2000)
    (tmp_path / "sparse.fa").touch()
    os.truncate(tmp_path / "sparse.fa", 2**33)
    tracemalloc.start()
    for name in ("bomb.fa.gz", "sparse.fa"):
        with pytest.raises(InputError, match="too large"):
            read_text(tmp_path / name)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2**26
    (tmp_path / "large").write_bytes(member * 10)
    assert len(read_text(tmp_path / "large")) == 10 * 2**22
