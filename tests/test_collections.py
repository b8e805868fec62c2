"""Foldseek's and Foldcomp's databases, and tar archives, as templates."""

import gzip
import io
import sys
import tarfile
from dataclasses import replace

import numpy as np
import pytest
import pyzstd
from numpy.testing import assert_allclose

from eval.foldseek import write_database
from jaxthread import InputError
from jaxthread.io.coordinates import as_mmcif, as_pdb
from jaxthread.io.mmseqs import Table, beside
from jaxthread.library.indexing import Shard, add_files, templates_at
from jaxthread.library.named import named_templates
from jaxthread.library.store import open_library


@pytest.fixture
def chains(capsid, piece):
    far = capsid.alpha_carbons + 50.0 * (np.arange(70) > 30)[:, None]  # A step too long for 16 bits
    return [
        replace(piece(capsid, 0, 70, "1a8o-assembly1_B-2"), description="HIV capsid, C-terminal"),
        replace(piece(capsid, 0, 70, "broken"), alpha_carbons=far),
        piece(capsid, 3, 4, "one"),
        piece(capsid, 0, 21, "short"),
    ]


@pytest.fixture
def database(chains, tmp_path):
    write_database(tmp_path / "in/db", chains)
    return tmp_path / "in/db"


def read(source):
    with templates_at(source) as library:
        return [library.template(entry) for entry in library.entries()]


def assert_same(found, expected):
    assert [(t.name, t.sequence, t.description) for t in found] == [
        (t.name, t.sequence, t.description) for t in expected
    ]
    for one, other in zip(found, expected, strict=True):
        assert_allclose(one.alpha_carbons, other.alpha_carbons, atol=1e-3)


def rewrite(path, store, flags=0):
    """With the entries in the opposite order, each as `store` has it."""
    table, data, index = Table(path), b"", ""
    for key in table.keys[::-1]:
        index += f"{key}\t{len(data)}\t{len(table[key]) + 1}\r\n"
        data += store(table[key])
    path.write_bytes(data)
    beside(path, ".index").write_text(index)
    beside(path, ".dbtype").write_bytes((table.flags | flags).to_bytes(4, "little"))


def compress(database):
    def store(entry):
        packed, flag = (pyzstd.compress(entry), b"\0") if len(entry) >= 60 else (entry, b"\xff")
        return len(packed).to_bytes(4, "little") + packed + flag

    for table in ("", "_h", "_ca"):
        rewrite(beside(database, table), store, 1 << 31)


def pad(database):
    def store(entry):
        codes = [b"ACDEFGHIKLMNPQRSTVWY".index(c) + 32 * (c % 2) for c in entry.strip()]
        return bytes(codes + [20] * (-len(codes) % 4))

    rewrite(database, store, 8 << 16)


def split(database):
    for path in (database, beside(database, "_ca")):
        data, cut = path.read_bytes(), Table(path).span(2)[0]
        beside(path, ".0").write_bytes(data[:cut])
        beside(path, ".1").write_bytes(data[cut:])
        path.unlink()


def mask(database):
    rewrite(database, lambda entry: entry.lower() + b"\0")


@pytest.mark.parametrize("change", [str, compress, pad, split, mask])
def test_each_layout_gives_the_same_chains(database, chains, change):
    change(database)
    for source in (database, database.parent, beside(database, "_ca.index")):
        assert_same(read(source), chains)


def test_coordinates_are_a_start_and_steps_axis_by_axis(database):
    axes = ["e8030000 d80e", "30f8ffff ffff", "00000000 0000"]
    for table, entry in {"": b"AG\n", "_ca": bytes.fromhex("".join(axes) + "00")}.items():
        beside(database, table).write_bytes(entry + b"\0")
        beside(database, f"{table}.index").write_text(f"0\t0\t{len(entry) + 1}\n")
    (found,) = read(database)
    assert_allclose(found.alpha_carbons, [[1, -2, 0], [4.8, -2.001, 0]])
    assert (found.chain, found.numbers, found.reference) == ("B", ("1", "2"), "pdb:1a8o_B")


def pack(path, files, links=()):
    with tarfile.open(path, "w:gz" if path.suffix != ".tar" else "w") as tar:
        for name, data in files.items():
            (member := tarfile.TarInfo(name)).size = len(data)
            tar.addfile(member, io.BytesIO(data))
        for name, target in dict(links).items():
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE, target
            tar.addfile(member)
    return path


def test_a_clustered_database_gives_its_representatives_packed_or_not(database, chains, tmp_path):
    write_database(beside(database, "_seq"), chains)
    write_database(database, chains[:2])
    assert_same(read(database.parent), chains[:2])
    assert_same(read(beside(database, "_seq")), chains)
    files = {f"./pdb/{path.name}": path.read_bytes() for path in database.parent.iterdir()}
    files["./pdb/headers"] = files.pop("./pdb/db_h")
    assert_same(read(pack(tmp_path / "a.tgz", files, {"./pdb/db_h": "headers"})), chains[:2])


def test_no_member_leaves_its_folder_and_no_link_is_followed_out(database, chains, tmp_path):
    files = {path.name: path.read_bytes() for path in database.parent.iterdir()}
    outside = {f"{tmp_path}/out/{name}": data for name, data in files.items()}
    assert_same(read(pack(tmp_path / "a.tar", outside)), chains)
    assert not (tmp_path / "out").exists()
    del files["db_h"]
    for target in (f"{database}_h", "db_h"):
        with pytest.raises(InputError, match="db_h: is no file"):
            read(pack(tmp_path / "a.tar", files, {"db_h": target}))


@pytest.mark.parametrize(
    ("ending", "damage", "message"),
    [
        ("_ca", lambda data: data[:-40], "cut short"),
        ("_ca.index", lambda data: data.partition(b"\n")[2], "has no entry 0"),
        (".index", lambda _: b"<html>", "three whole numbers"),
        ("_h.index", None, "the database needs it"),
        ("_ca.dbtype", None, "has no coordinates"),
    ],
)
def test_a_damaged_database_is_refused(database, ending, damage, message):
    path = beside(database, ending)
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    with pytest.raises(InputError, match=message):
        read(database)


def test_a_library_follows_a_database_in_shards(database, chains, tmp_path):
    def indexed(**options):
        with open_library(tmp_path / "library", create=True) as library:
            add_files(library, database, **options)
            return {entry.name: entry.id for entry in library.entries()}

    assert 0 < len(indexed(shard=Shard(1, 2))) < 4
    before = indexed(shard=Shard(2, 2))
    write_database(database, [chains[3], replace(chains[1], name="short"), chains[0]])
    after = indexed()
    assert len(after) == 3
    assert {*after.values()} & {*before.values()} == {before["short"], before[chains[0].name]}


def test_hits_are_found_in_a_database_by_entry_and_chain(database):
    with named_templates(database, ["1A8O_B", "SHORT", "1A8O_C"]) as library:
        assert {e.name: e.length for e in library.entries()} == {"1A8O_B": 70, "SHORT": 21}


def test_a_database_is_not_overwritten(database, command, capsid):
    assert "also an input" in command("search", capsid.sequence, database, "-o", f"{database}_h")[0]


def test_an_archive_of_structures_is_read_as_it_is(capsid, tmp_path, caplog):
    text = as_pdb(capsid).encode()
    files = {"dompdb/1a8oA00": text, "a/twice.pdb.gz": gzip.compress(text), "../up.ent": text}
    files |= {"a/twice.cif": as_mmcif(capsid).encode(), "a/._twice.cif": b"\0", "notes.txt": b"x"}
    archive = pack(tmp_path / "a.tgz", files | {"README": b"Words."}, {"lost.pdb": "gone"})
    found = read(archive)
    assert [t.name for t in found] == ["1a8oA00", "twice", "up"]
    assert {t.sequence for t in found} == {capsid.sequence}
    assert [r.args[0] for r in caplog.records] == ["README", "lost.pdb"]


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz"])
def test_a_damaged_archive_gives_nothing(capsid, tmp_path, name):
    text = as_pdb(capsid).encode()
    whole = pack(path := tmp_path / name, {"a.pdb": text, "b.pdb": text}).read_bytes()
    second = 512 - len(text) // -512 * 512 if name == "a.tar" else len(whole) - 8
    for data in (
        b"<html>",
        whole[:1000],
        whole[:second],
        whole[:second] + b"x" + whole[second + 1 :],
    ):
        path.write_bytes(data)
        with pytest.raises(InputError, match="not a whole tar archive"):
            read(path)


def test_foldcomp_gives_all_atoms_or_says_what_to_install(dehydrogenases, tmp_path, monkeypatch):
    import foldcomp

    chain, path = dehydrogenases[1].between("1-40"), tmp_path / "db"
    atoms = [line for line in as_pdb(chain).splitlines(True) if line.startswith("ATOM")]
    path.write_bytes(record := foldcomp.compress("part", "".join(atoms)) + b"\0")
    rows = {
        ".index": f"7\t0\t{len(record)}\n",
        ".lookup": "7\tpart.pdb\t0\n",
        ".dbtype": "\f\0\0\0",
    }
    for ending, text in rows.items():
        beside(path, ending).write_text(text)
    (found,) = read(tmp_path)
    assert (found.name, found.sequence, found.description) == ("part", chain.sequence, "")
    assert_allclose(found.atom("CB"), chain.atom("CB"), atol=0.5)
    monkeypatch.setitem(sys.modules, "foldcomp", None)
    with pytest.raises(InputError, match=r"jaxthread\[foldcomp\]"):
        read(path)
