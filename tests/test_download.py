"""Fetching collections and entries, from a server on this machine that misbehaves to order."""

import gzip
import io
import json
import shutil
import tarfile
import threading
import zlib
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
from filelock import FileLock
from numpy.testing import assert_allclose, assert_array_equal

from eval.foldseek import write_database
from jaxthread import InputError
from jaxthread.cli import jobs, libraries, searching
from jaxthread.io import transfer
from jaxthread.io.addresses import COLLECTIONS, ENTRIES, mirrored
from jaxthread.io.coordinates import as_mmcif
from jaxthread.io.locations import is_offline, libraries_folder
from jaxthread.io.sources import as_template
from jaxthread.library.completion import completed
from jaxthread.library.public import locate
from jaxthread.library.store import open_library
from jaxthread.results import Alignment, Hit
from jaxthread.values.proteins import Protein


class Handler(BaseHTTPRequestHandler):
    def answer(self, status, headers):
        self.send_response(status)
        for key, value in headers.items():
            self.send_header(key, value)
        self.end_headers()

    def do_GET(self):
        server, wanted = self.server, self.headers["Range"]
        server.asked.append((self.path, wanted))
        fault = server.faults.pop(0) if server.faults else ""
        if fault == "redirect":
            return self.answer(302, {"Location": f"{self.path}?moved"})
        if (body := server.files.get(self.path.partition("?")[0])) is None or isinstance(
            fault, int
        ):
            return self.answer(fault or 404, {"Retry-After": 7} if fault == 429 else {})
        start = int(wanted[6:-1]) if wanted and fault != "ignore" else 0
        if start >= len(body):
            return self.answer(416, {"Content-Range": f"bytes */{len(body)}"})
        headers = {"Content-Length": len(body) - start, "ETag": f'"{zlib.crc32(body)}"'}
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
        self.answer(206 if start else 200, headers)
        self.wfile.write(body[start:][: 100 if fault in ("cut", "stall") else None])
        if fault == "stall":
            self.rfile.read(1)  # until the client gives up

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.faults, server.asked, server.pauses = {}, [], [], []
        server.root = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("JAXTHREAD_MIRROR", server.root)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name in ("JAXTHREAD_LIBRARIES", "JAXTHREAD_ENTRIES"):
            monkeypatch.setenv(name, str(tmp_path / name))
        monkeypatch.setattr(transfer, "time", SimpleNamespace(sleep=server.pauses.append))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def serve(server, url, body):
    server.files[mirrored(url).removeprefix(server.root)] = body


@pytest.fixture
def publish(server, capsid, piece, tmp_path, monkeypatch):
    """Put an archive of so many chains at the PDB's address. Nothing is encoded."""
    monkeypatch.setattr(libraries, "encode", lambda *_, **__: None)
    monkeypatch.setitem(COLLECTIONS, "pdb", COLLECTIONS["pdb"]._replace(installed=0.001))

    def publish(count):
        pieces = (piece(capsid, i + 2, 70, f"{i + 1}a8o-assembly1_A") for i in range(count))
        write_database(tmp_path / "published/pdb", pieces)
        with tarfile.open(fileobj=(body := io.BytesIO()), mode="w:gz") as tar:
            tar.add(tmp_path / "published", ".")
        serve(server, COLLECTIONS["pdb"].url, body.getvalue())
        return body.getvalue()

    publish(2)
    return publish


def chains():
    with open_library(locate("pdb")) as library:
        return len(library.entries())


def left():
    return [path.name for path in libraries_folder().iterdir() if path.suffix != ".lock"]


def test_no_test_reaches_a_public_address_unasked():
    for url in (*(public.url for public in COLLECTIONS.values()), *ENTRIES.values()):
        assert mirrored(url).startswith("nowhere:")


def test_a_bad_line_and_a_busy_server_are_borne(server, publish, command, monkeypatch):
    monkeypatch.setattr(transfer, "TIMEOUTS", (10, 1))
    server.faults += ["redirect", "cut", 429, 500, "stall", "ignore"]
    assert "pdb is ready: 2 chains" in command("download", "PDB")[2]
    ranges = [wanted for _, wanted in server.asked]
    assert ranges == [None, None, *["bytes=100-"] * 3, "bytes=200-"]
    assert server.pauses == [1, 7, 4, 1]
    assert (chains(), left()) == (2, ["pdb"])
    listing = {line.split()[0]: line for line in command("download")[1].splitlines() if line}
    assert "2 chains" in listing["pdb"]
    assert listing["cath40"].split()[-4:] == ["CC", "BY", "4.0", "no"]


@pytest.mark.parametrize(("count", "last"), [(0, "bytes=100-"), (3, None)])
def test_a_run_that_gave_up_goes_on_unless_the_file_changed(server, publish, command, count, last):
    server.faults += ["cut", *[500] * 5]
    assert "answered 500; the same command" in command("download", "pdb")[0]
    assert "in part" in command("download")[1]
    with pytest.raises(InputError, match="run `jaxthread download pdb`"):
        chains()
    if count:
        publish(count)
    assert command("download", "pdb")[0] == 0
    assert (server.asked[-1][1], chains()) == (last, count or 2)


def test_the_old_library_stays_until_the_new_is_whole(server, publish, command, monkeypatch):
    def killed(*_, **__):
        raise KeyboardInterrupt

    command("download", "pdb")
    assert "up to date" in command("download", "pdb")[2]
    serve(server, COLLECTIONS["pdb"].url, publish(4)[:-9])
    assert "not a whole tar archive" in command("download", "pdb")[0]
    assert (chains(), left()) == (2, ["pdb"])
    size = len(publish(3))
    with monkeypatch.context() as patch:
        patch.setattr(libraries, "encode", killed)
        assert command("download", "pdb")[0] != 0
    assert chains() == 2
    assert command("download", "pdb")[0] == 0
    assert (server.asked[-1][1], chains(), left()) == (f"bytes={size}-", 3, ["pdb"])


def test_what_cannot_work_is_refused_and_leaves_nothing(server, publish, command, monkeypatch):
    assert "choose from pdb" in command("download", "../x")[0]
    assert "answered 404" in command("download", "pdb", "--url", f"{server.root}/a.tgz")[0]
    assert "work offline" in command("download", "pdb", "--offline")[0]
    assert (len(server.asked), is_offline()) == (1, False)
    with FileLock(libraries_folder() / ".pdb.lock"):
        assert "another jaxthread" in command("download", "pdb")[0]
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**5))
    assert "not enough disk space" in command("download", "pdb")[0]
    assert left() == []
    with open_library(libraries_folder() / "pdb", create=True):
        assert "did not make" in command("download", "pdb")[0]


def test_a_copy_on_this_machine_serves_too(server, publish, command, tmp_path):
    (path := tmp_path / "copy.tar.gz").write_bytes(publish(3))
    assert command("download", "pdb", "--url", path, "--offline")[0] == 0
    assert (chains(), server.asked, path.exists()) == (3, [], True)


def test_threading_with_no_library_says_what_to_run(server, command, capsid, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "jaxthread download pdb" in command("thread", capsid.sequence, "-o", "out")[0]
    assert (server.asked, (tmp_path / "out").exists()) == ([], False)
    (tmp_path / "pdb").mkdir()
    assert locate("pdb").samefile(tmp_path / "pdb")


@pytest.fixture
def entries(server, capsid, data):
    serve(server, ENTRIES["pdb"].format("1a8o"), (data / "1A8O.cif.gz").read_bytes())
    model = "https://alphafold.invalid/AF-P00750-F1-model_v9.cif"
    listing = [{"uniprotAccession": a, "cifUrl": model + a[6:]} for a in ("P00750-2", "P00750")]
    serve(server, ENTRIES["afdb"].format("P00750"), json.dumps(listing).encode())
    serve(server, model, as_mmcif(replace(capsid, plddt=np.repeat([30.0, 90], 35))).encode())


def test_an_entry_is_fetched_once_under_any_spelling(server, entries, capsid):
    for name in ("pdb:1A8O_A", "PDB:pdb_00001a8o", "pdb:PDB_00001A8O_a", "afdb:p00750"):
        assert as_template(name).sequence == capsid.sequence
    assert as_template("afdb:P00750").masked() == "1-35"
    assert len(server.asked) == 3


def test_an_entry_that_cannot_be_had_is_an_error_and_is_not_kept(server, entries, monkeypatch):
    serve(server, ENTRIES["pdb"].format("pdb_10001abc"), gzip.compress(b"<html>"))
    causes = {"pdb:9zzz": "404", "pdb:../a": "no entry such as", "pdb:1a8o_Q": "no protein chain"}
    for name, cause in (causes | {"pdb:pdb_10001abc": "what the server sent"}).items():
        with pytest.raises(InputError, match=cause):
            as_template(name)
    monkeypatch.setenv("JAXTHREAD_OFFLINE", "1")
    assert as_template("pdb:1a8o").name == "1A8O"
    with pytest.raises(InputError, match="offline"):
        as_template("pdb:pdb_10001abc")


def aligned_to(trace):
    pairs, query = np.arange(len(trace)).repeat(2).reshape(-1, 2), trace.sequence
    probable = pairs @ [len(trace), 1], np.full(len(trace), 255)
    made = pairs, np.ones(len(trace)), 5.0, 0.9
    return Alignment(Protein(name="q", sequence=query), trace, *made, probable=probable)


def test_a_trace_gives_way_to_its_entry_if_it_is_the_same(server, entries, capsid, piece, caplog):
    trace = replace(piece(capsid, 5, 70), reference="pdb:1a8o_A")
    full = completed(aligned_to(trace))
    assert_allclose(full.template.alpha_carbons[full.pairs[:, 1]], trace.alpha_carbons, atol=1e-3)
    assert_array_equal(np.argwhere(full.marginals), full.pairs)
    assert (full.template.numbers[0], full.template.name) == ("151", trace.name)
    assert full.template.atoms is not None
    assert completed(aligned_to(replace(trace, reference="afdb:P00750"))).pairs[0, 1] == 35
    other = aligned_to(replace(trace, alpha_carbons=trace.alpha_carbons * 1.3))
    assert completed(other) is other
    assert "none of its chains is the one" in caplog.text


def test_a_server_that_is_down_is_not_asked_for_each_template(server, capsid, caplog):
    server.faults += [503] * 9
    for name in ("pdb:1abc_A", "pdb:2abc_A"):
        assert completed(bare := aligned_to(replace(capsid, reference=name))) is bare
    assert (len(server.asked), caplog.text.count("stored C-alphas")) == (3, 2)


def test_threading_offline_says_so_and_is_done_again_online(
    server, publish, entries, command, capsid, tmp_path, monkeypatch
):
    def hits(queries, library, *_):
        first = aligned_to(library.template(library.entries()[0]))
        return [[Hit(first.template.name, 1, 1, first, 0)] for _ in queries]

    def write(job, hits, *_):
        written[job.digest()] = hits[0].alignment.template

    written = {}
    monkeypatch.setattr(searching, "search_proteins", hits)
    monkeypatch.setattr(jobs.Job, "write", write)
    monkeypatch.setattr(jobs.Job, "is_done", lambda job: job.digest() in written)
    monkeypatch.chdir(tmp_path)
    command("download", "pdb")
    threading = "thread", capsid.sequence, "-o", "out"
    assert "building on its stored C-alphas" in command(*threading, "--offline")[2]
    assert "done already" in command(*threading, "--offline")[2]
    assert len(server.asked) == 1
    assert command(*threading)[0] == 0
    assert [(t.numbers[0], t.reference) for t in written.values()] == [("1", None), ("151", None)]
    assert [path for path, _ in server.asked[1:]] == ["/files.rcsb.org/download/1a8o.cif.gz"]
