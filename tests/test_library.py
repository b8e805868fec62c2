"""Storing templates. None of this needs a network."""

import json
import os
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxthread import InputError
from jaxthread.io.coordinates import as_pdb, write_chain
from jaxthread.library import indexing, store
from jaxthread.library.indexing import Shard, add_files
from jaxthread.library.store import DATABASE, open_library

NAMES = [f"t{i}" for i in range(6)]


@pytest.fixture
def folder(dehydrogenases, piece, tmp_path):
    for i, name in enumerate(NAMES):
        write_chain(
            tmp_path / f"pdb/{i % 2}/{name}.pdb", piece(dehydrogenases[0], 20 * i, 20 * i + 150)
        )
    return tmp_path / "pdb"


def indexed(folder, library=None, **options):
    with open_library(library or folder.with_name("library"), create=True) as opened:
        add_files(opened, folder, **options)
        return [entry.name for entry in opened.entries()]


def test_a_chain_comes_back_whole_without_its_file(capsid, examples, tmp_path):
    indexed(examples / "templates/1A8O.pdb.gz", tmp_path)
    with open_library(tmp_path) as library:
        (again,) = map(library.template, library.entries())
    for field in ("name", "chain", "sequence", "numbers", "deposited", "fingerprint"):
        assert getattr(again, field) == getattr(capsid, field)
    assert_array_equal(again.atom("CB"), capsid.atom("CB"))
    assert str(examples).encode() not in (tmp_path / DATABASE).read_bytes()


def test_it_follows_the_folder_and_loses_nothing(folder, capsid, monkeypatch):
    assert indexed(folder) == NAMES
    (folder / "0/t0.pdb").unlink()
    write_chain(folder / "1/t1.pdb", capsid)
    write_chain(folder / "new.cif", capsid)
    read, real = [], indexing.read_chains
    monkeypatch.setattr(indexing, "read_chains", lambda path: read.append(path.stem) or real(path))
    assert indexed(folder) == ["new", *NAMES[1:]]
    assert read == ["t1", "new"]
    assert indexed(folder, keep_missing=True) == ["new", *NAMES]
    with open_library(folder.with_name("library")) as library:
        assert library.entries()[2].length == len(capsid)


def test_a_moved_folder_adds_nothing_and_another_removes_nothing(folder, capsid):
    indexed(folder)
    assert indexed(folder.rename(folder.with_name("moved"))) == NAMES
    write_chain(folder / "other.pdb", capsid)
    assert indexed(folder) == ["other", *NAMES]


def lengths(folder):
    with open_library(folder.with_name("library")) as library:
        return {entry.name: entry.length for entry in library.entries()}


@pytest.mark.parametrize(("place", "given"), [("moved", "moved"), ("all/moved", "all")])
def test_a_folder_that_was_moved_and_edited_is_followed(folder, capsid, place, given):
    indexed(folder)
    moved = shutil.copytree(folder, folder.parent / place, copy_function=shutil.copy)
    shutil.rmtree(folder)
    (moved / "0/t0.pdb").unlink()
    write_chain(moved / "1/t1.pdb", capsid)
    assert indexed(folder.with_name(given)) == NAMES[1:]
    assert lengths(folder)["t1"] == len(capsid)


def test_a_deleted_folder_is_not_taken_for_another_with_the_same_names(folder, capsid):
    indexed(folder)
    shutil.rmtree(folder)
    write_chain(folder.with_name("batch") / "0/t0.pdb", capsid)
    assert len(indexed(folder.with_name("batch"))) == len(NAMES) + 1


@pytest.mark.parametrize("order", [("1", ""), ("", "1"), ("1/t1.pdb", "1", ""), ("", "1/t1.pdb")])
def test_a_folder_and_its_parts_are_one(folder, capsid, order):
    library = folder.with_name("library")
    for part in order[:-1]:
        indexed(folder / part, library)
    write_chain(folder / "1/t1.pdb", capsid)
    assert indexed(folder / order[-1], library) == NAMES
    assert lengths(folder)["t1"] == len(capsid)
    (folder / "1/t3.pdb").unlink()
    assert indexed(folder / "1", library) == ["t0", "t1", "t2", "t4", "t5"]


def test_a_part_that_was_deleted_leaves_with_the_whole(folder):
    indexed(folder / "1", folder.with_name("library"))
    shutil.rmtree(folder / "1")
    assert indexed(folder) == NAMES[::2]


@pytest.mark.parametrize("step", [1, -1])
def test_a_file_in_two_folders_counts_once_until_it_leaves_both(folder, command, step):
    both = [folder, shutil.copytree(folder, folder.with_name("copy"))]
    assert list(map(indexed, both)) == [NAMES] * 2
    for one, left in zip(both[::step], (NAMES, NAMES[1:]), strict=True):
        (one / "0/t0.pdb").unlink()
        assert indexed(one) == left
    assert "4 chains" in command("remove", folder.with_name("library"), "t1")[2]


def test_a_file_that_became_unreadable_is_not_searched_until_it_is_mended(folder):
    indexed(folder)
    good = (folder / "0/t0.pdb").read_bytes()
    (folder / "0/t0.pdb").write_text("<html>")
    assert indexed(folder) == indexed(folder, keep_missing=True) == NAMES[1:]
    (folder / "0/t0.pdb").write_bytes(good)
    assert indexed(folder) == NAMES


def test_a_change_that_keeps_size_and_time_is_found_on_request(folder):
    indexed(folder)
    status = (path := folder / "0/t0.pdb").stat()
    path.write_bytes(b"x" * status.st_size)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert indexed(folder, trust_stamps=False) == NAMES[1:]


def test_odd_names_loops_and_pipes_stop_nothing(folder):
    (folder / "0/t0.pdb").rename(folder / os.fsdecode(b"\xe9.pdb"))
    (folder / "loop.pdb").symlink_to("loop.pdb")
    (folder / "0/up").symlink_to("..")
    os.mkfifo(folder / "pipe.pdb")
    assert indexed(folder) == indexed(folder) == ["\\xe9", *NAMES[1:]]


def take_back(library, version):
    """To an earlier format, which listed every residue's number and knew no description."""
    with open_library(library) as opened:
        for entry in opened.entries():
            old = replace(opened.template(entry), surroundings=None)
            text = json.dumps({k: getattr(old, k) for k in ("sequence", "numbers", "deposited")})
            row = text, store.pack(old)[1], entry.id
            opened.run("UPDATE chains SET text = ?, arrays = ? WHERE id = ?", row)
        opened.database.executescript(
            "DROP TABLE about; DROP TABLE outlines; DROP INDEX by_weights;"
            f"PRAGMA user_version = {version};" + "DROP TABLE folders" * (version == 1)
        )


@pytest.mark.parametrize("version", [1, 2])
def test_titles_and_ligands_come_with_the_third_format(examples, tmp_path, version):
    def stored():
        with open_library(tmp_path) as library:
            return library.template(library.entries()[0])

    indexed(path := examples / "templates/4CUP.cif.gz", tmp_path)
    take_back(tmp_path, version)
    old = stored()
    assert (old.description, old.surroundings) == ("", None)
    indexed(path, tmp_path)
    new = stored()
    assert (new.fingerprint, new.numbers) == (old.fingerprint, old.numbers)
    assert new.description.startswith("BROMODOMAIN")
    assert "ZYB" in [ligand.code for ligand in new.surroundings.ligands]
    assert new.surroundings.copies == 2


@pytest.mark.parametrize("version", [1, 2])
def test_an_earlier_format_is_read_as_it_is_and_migrated_by_indexing(folder, command, version):
    indexed(folder)
    take_back(library := folder.with_name("library"), version)
    (library / "encodings").mkdir()
    before = (library / DATABASE).read_bytes()
    with open_library(library) as opened:
        opened.run("PRAGMA query_only = ON")
        assert [opened.template(entry).name for entry in opened.entries()] == NAMES
    assert "6 chains" in command("merge", library, "-o", folder.with_name("merged"))[2]
    assert (library / DATABASE).read_bytes() == before

    (folder / "0/t0.pdb").unlink()
    assert indexed(folder.rename(folder.with_name("moved"))) == NAMES[1:]
    with open_library(library) as opened:
        assert opened.version() == 3


def test_another_programs_database_is_left_alone(folder):
    sqlite3.connect(folder / DATABASE).execute("CREATE TABLE books (title)").connection.close()
    with pytest.raises(InputError, match="another program's"):
        indexed(folder, folder)


def test_removing_by_name(folder, command):
    indexed(folder)
    library = folder.with_name("library")
    assert "nothing was removed" in command("remove", library, "t1", "t9")[0]
    assert "4 chains" in command("remove", library, "t1", "t2")[2]
    assert indexed(folder) == NAMES


def test_a_killed_run_resumes(folder, monkeypatch):
    def dies_at_t1(path, real=indexing.read_chains):
        if path.stem == "t1":
            raise KeyboardInterrupt
        return real(path)

    with monkeypatch.context() as patch:
        patch.setattr(store, "PER_TRANSACTION", 2)
        patch.setattr(indexing, "read_chains", dies_at_t1)
        with pytest.raises(KeyboardInterrupt):
            indexed(folder)
    with open_library(folder.with_name("library")) as library:
        assert [entry.name for entry in library.entries()] == ["t0", "t2"]
    assert indexed(folder) == NAMES


def test_a_full_disk_leaves_the_library_as_it_was(folder):
    def fill():
        with open_library(folder.with_name("library")) as library:
            library.run("PRAGMA max_page_count = 1")
            add_files(library, folder)

    before = indexed(folder, shard=Shard(1, 3))
    with pytest.raises(InputError, match="full"):
        fill()
    assert indexed(folder, shard=Shard(1, 3)) == before
    assert indexed(folder) == NAMES


def test_two_writers_at_once(folder, monkeypatch):
    monkeypatch.setattr(store, "PER_TRANSACTION", 1)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(indexed, [folder] * 2)) == [NAMES] * 2


def test_other_formats_and_other_files_are_refused(folder):
    indexed(folder)
    library = folder.with_name("library")
    sqlite3.connect(library / DATABASE).execute("PRAGMA user_version = 99").connection.close()
    with pytest.raises(InputError, match="newer jaxthread"):
        indexed(folder)
    shutil.copy(folder / "0/t0.pdb", library / DATABASE)
    with pytest.raises(InputError, match="library: file is not a database"):
        indexed(folder)


@pytest.mark.parametrize("text", ["0/4", "5/4", "3", "a/b"])
def test_a_bad_shard_is_refused(text):
    with pytest.raises(InputError, match="from 1 to N"):
        Shard.parse(text)


def test_masking_is_chosen_when_indexing_or_for_one_search(capsid, tmp_path):
    folder, built = tmp_path / "pdb", tmp_path / "library"
    write_chain(folder / "predicted.pdb", replace(capsid, plddt=np.repeat([30.0, 90], 35)))
    (folder / "scored.pdb").write_text(
        as_pdb(replace(capsid, plddt=np.repeat([0.9, 0.2], 35))).replace("TITLE ", "REMARK")
    )

    def masked(source, choice=None):
        with indexing.templates_at(source, choice) as library:
            return [library.template(entry).masked() for entry in library.entries()]

    expected = {None: ["1-35", ""], True: ["1-35", "36-70"], False: ["", ""]}
    indexed(folder)
    assert {choice: masked(built, choice) for choice in expected} == expected
    assert masked(built) == expected[None]
    for choice in (True, False, None):
        indexed(folder, mask_plddt=choice)
        assert masked(built) == masked(folder, choice) == expected[choice]
