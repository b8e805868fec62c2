"""Storing templates. None of this needs a network."""

import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal

from jaxthread import InputError
from jaxthread.io.coordinates import write_chain
from jaxthread.library import indexing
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
        patch.setattr(indexing, "PER_TRANSACTION", 2)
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
    monkeypatch.setattr(indexing, "PER_TRANSACTION", 1)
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
