"""The cascade, on a library of short domains and pieces."""

import csv
import io
import shutil
from dataclasses import replace

import jax
import numpy as np
import pytest

import jaxthread
from jaxthread.aligners.loading import load_aligner
from jaxthread.io.coordinates import write_chain
from jaxthread.io.locations import SHIPPED
from jaxthread.io.structure import read_template
from jaxthread.io.weights import Network, read_weights, write_weights
from jaxthread.library import cascade
from jaxthread.library.indexing import add_files
from jaxthread.library.store import Library, open_library

COPIES = 4


@pytest.fixture(scope="module")
def other(examples):
    return read_template(examples / "templates/1A7G.cif.gz")


@pytest.fixture(scope="module")
def folder(capsid, other, dehydrogenases, piece, tmp_path_factory):
    """One of two small domains has several near copies, enough to fill a shortlist."""
    path = tmp_path_factory.mktemp("templates")
    pieces = [piece(dehydrogenases[1], start, start + 90) for start in (0, 110, 220)]
    for template in (*pieces, other, *(piece(capsid, i, 70) for i in range(COPIES))):
        write_chain(path / f"{template.name}.pdb", template)
    return path


@pytest.fixture
def library(folder, tmp_path):
    with open_library(tmp_path / "library", create=True) as opened:
        add_files(opened, folder)
    return tmp_path / "library"


def outcome(hits):
    return [(hit.name, hit.stage, hit.probability, hit.alignment.pairs.tolist()) for hit in hits]


def test_the_screen_finds_a_remote_domain_and_every_template_gets_a_hit(dehydrogenases, library):
    hits = jaxthread.search(dehydrogenases[0].sequence[:90], library, shortlist=1)
    assert [hit.stage for hit in hits] == ["full"] + ["screen"] * 7
    assert hits[0].name == "5MDH_0"
    assert hits[0].evalue < 0.05
    assert [hit.probability for hit in hits] == sorted(
        (hit.probability for hit in hits), reverse=True
    )
    assert hits[-1].evalue > 1


def test_a_library_a_folder_and_one_pair_all_agree(capsid, folder, library):
    first = jaxthread.search(capsid.sequence, library, shortlist=2)
    assert outcome(jaxthread.search(capsid.sequence, folder, shortlist=2)) == outcome(first)
    full = next(hit for hit in first if hit.stage == "full")
    alone = jaxthread.align(capsid.sequence, folder / f"{full.name}.pdb")
    assert full.alignment.pairs.tolist() == alone.pairs.tolist()
    assert full.expected_tm == alone.expected_tm
    assert 0.99 < full.probability < alone.probability


def test_each_domain_gets_a_hit_and_a_part_of_the_model(capsid, other, library):
    hits = jaxthread.search(capsid.sequence + other.sequence, library, top=2, shortlist=2)
    assert sorted(hit.name[:4] for hit in hits) == ["1A7G", "1A8O"]
    trace = jaxthread.build_model(hits).alpha_carbons
    assert jaxthread.tm_score(trace[:70], capsid.alpha_carbons) > 0.85
    assert jaxthread.tm_score(trace[70:], other.alpha_carbons) > 0.85


def test_shuffled_and_simple_queries_get_no_confident_hit(command, capsid, library, tmp_path):
    shuffled = "".join(np.random.default_rng(0).permutation(list(capsid.sequence)))
    (tmp_path / "q.fa").write_text(f">shuffled\n{shuffled}\n>simple\n{'GS' * 40}\n")
    _, output, messages = command("search", tmp_path / "q.fa", library, "--shortlist", 2)
    assert (
        max(
            float(row["probability"])
            for row in csv.DictReader(io.StringIO(output), dialect="excel-tab")
        )
        < 0.5
    )
    assert messages.count("no template is likely") == 2


def test_shards_merge_to_the_result_of_one_run(command, capsid, other, folder, tmp_path):
    (tmp_path / "q.fa").write_text(f">a\n{capsid.sequence}\n>b\n{other.sequence}\n")
    searching = ["search", tmp_path / "q.fa", "--shortlist", 2]
    libraries, tables = ([tmp_path / f"{i}{suffix}" for i in (1, 2, 3)] for suffix in ("", ".tsv"))
    for i, library in enumerate(libraries, 1):
        assert command("index", folder, "-o", library, "--shard", f"{i}/3")[0] == 0
    assert "8 chains" in command("merge", *libraries, "-o", tmp_path / "merged")[2]
    for i, table in enumerate(tables, 1):
        command(*searching, tmp_path / "merged", "--shard", f"{i}/3", "-o", table)
    whole = command(*searching, folder)[1]
    assert (command("merge", *tables)[1], whole.count("\n")) == (whole, 11)


def test_kept_encodings_give_the_same_and_belong_to_one_language_model(
    capsid, library, monkeypatch
):
    first, aligner = jaxthread.search(capsid.sequence, library, shortlist=2), load_aligner()
    for key in [key for key in aligner.encodings.kept if key[0] == "template"]:
        del aligner.encodings.kept[key]
    monkeypatch.setattr(aligner, "prepared_template", None)
    assert outcome(jaxthread.search(capsid.sequence, library, shortlist=2)) == outcome(first)
    monkeypatch.setattr(aligner, "language_digest", "another")
    with pytest.raises(TypeError, match="not callable"):
        jaxthread.search(capsid.sequence, library, shortlist=2)


@pytest.mark.parametrize("writable", [True, False])
def test_new_weights_never_meet_old_encodings(
    capsid, folder, library, tmp_path, monkeypatch, writable
):
    jaxthread.search(capsid.sequence, library, shortlist=2)
    shipped = read_weights(SHIPPED)
    changed = {
        name: Network(config, jax.tree.map(lambda a: a * np.float32(0.97), variables))
        for name, (config, variables) in shipped.networks.items()
    }
    write_weights(tmp_path / "weights", replace(shipped, networks=changed))
    monkeypatch.setattr(Library, "is_writable", lambda _: writable)
    settings = {"shortlist": 2, "weights": tmp_path / "weights"}
    moved = shutil.move(library, tmp_path / "moved")
    assert outcome(jaxthread.search(capsid.sequence, moved, **settings)) == outcome(
        jaxthread.search(capsid.sequence, folder, **settings)
    )


def test_near_copies_are_folded_unless_all_hits_are_asked_for(capsid, library):
    copies = {f"1A8O_{i}" for i in range(COPIES)}
    for shortlist in (2, 0):
        hits = jaxthread.search(capsid.sequence, library, top=8, shortlist=shortlist)
        assert {hits[0].name, *hits[0].copies} == copies
        assert len(hits) == 5
        assert not any(hit.copies for hit in hits[1:])
        assert sum(hit.stage == "full" for hit in hits) == (shortlist or 5)
    assert len(jaxthread.search(capsid.sequence, library, shortlist=2)) == 8


def test_the_first_stages_keep_a_remote_homolog(dehydrogenases, library, monkeypatch):
    monkeypatch.setattr(cascade, "CANDIDATES", (4, 4))
    hits = jaxthread.search(dehydrogenases[0].sequence[:90], library, top=1, shortlist=1)
    assert hits[0].name == "5MDH_0"


def test_templates_that_are_left_out_make_room_for_others(command, capsid, library):
    def rows(*options):
        table = command("search", capsid.sequence, library, "--shortlist", 2, *options)[1]
        return list(csv.DictReader(io.StringIO(table), dialect="excel-tab"))

    for found in (rows("--exclude", "1a8o*"), rows("--max-identity", 0.8)):
        assert sorted(row["template"][:4] for row in found) == ["1A7G", "5MDH", "5MDH", "5MDH"]
        assert [row["stage"] for row in found].count("full") == 2
    assert rows()[0]["copies"].count("1A8O") == COPIES - 1
    assert len(rows("--keep-copies")) == 8
