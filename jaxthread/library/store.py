"""A template library: one SQLite database, whose transactions keep it whole.

It holds each chain as it was read, and the screen's summary of it under each set of weights.
"""

import hashlib
import itertools
import json
import shutil
import sqlite3
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import safetensors.numpy

from jaxthread.io.surroundings import surroundings_from_bytes, surroundings_to_bytes
from jaxthread.library.outlines import outline_of
from jaxthread.runtime.files import replacing
from jaxthread.values.errors import InputError
from jaxthread.values.numbering import counted
from jaxthread.values.proteins import Atoms, Profile, Template

T = TypeVar("T")

FORMAT = 3
DATABASE = "library.sqlite"
WAIT_SECONDS = 600
PER_TRANSACTION = 64
CACHE_KIB = 32_768
SCHEMA = (
    """CREATE TABLE files (
        id INTEGER PRIMARY KEY, folder TEXT, path TEXT, stamp TEXT, digest TEXT,
        missing INTEGER DEFAULT 0, UNIQUE (folder, path))""",
    "CREATE INDEX by_digest ON files (digest)",
    """CREATE TABLE chains (
        id INTEGER PRIMARY KEY AUTOINCREMENT, file INTEGER REFERENCES files ON DELETE CASCADE,
        name TEXT, chain TEXT, length INTEGER, text TEXT, arrays BLOB)""",
    "CREATE INDEX by_file ON chains (file, name, chain, length)",
    """CREATE TABLE summaries (
        chain INTEGER REFERENCES chains ON DELETE CASCADE, weights TEXT, keys BLOB, vectors BLOB,
        PRIMARY KEY (chain, weights))""",
)
TEXT_FIELDS = ("sequence", "numbers", "deposited", "description", "reference")
IN_PART = " in part"
"""Ends the digest of a file whose chains are not all that reading it would give."""
UNLIKE_ITS_FILE = f"""UPDATE files SET stamp = '', digest = digest || '{IN_PART}'
    WHERE id = (SELECT file FROM chains WHERE id = ?)"""
READ_AGAIN = f"UPDATE files SET stamp = '', digest = digest || '{IN_PART}'"
"""The readers have changed with the format, so the next `index` reads each file again."""
MIGRATIONS = (
    SCHEMA,
    ("CREATE TABLE folders (folder TEXT PRIMARY KEY, trail TEXT)", READ_AGAIN),
    (
        "CREATE TABLE about (key TEXT PRIMARY KEY, value TEXT)",
        # A search reads every key, which this keeps together and apart from the vectors.
        "CREATE INDEX by_weights ON summaries (weights, chain, keys)",
        """CREATE TABLE outlines (
            chain INTEGER REFERENCES chains ON DELETE CASCADE, weights TEXT, rows BLOB,
            PRIMARY KEY (chain, weights))""",
        READ_AGAIN,
    ),
)
"""From each format to the next, starting from an empty database."""


class Source(NamedTuple):
    """The file that some chains came from."""

    folder: str
    """A hash of the folder that was indexed, so that a shared library reveals no path."""
    path: str
    """Within that folder."""
    stamp: str
    """Its size and time, which tell cheaply that it has not changed."""
    digest: str

    @property
    def checksum(self) -> str:
        """Without the words after it, which say how the file was read."""
        return self.digest.partition(" ")[0]


class Entry(NamedTuple):
    name: str
    id: int
    length: int


def is_library(path: Path) -> bool:
    return (path / DATABASE).is_file()


def in_groups(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    while group := list(itertools.islice(remaining, PER_TRANSACTION)):
        yield group


def pack(template: Template) -> tuple[str, bytes]:
    text = {key: getattr(template, key) for key in TEXT_FIELDS}
    if template.numbers == counted(len(template)):
        del text["numbers"]
    arrays = {"alpha_carbons": template.alpha_carbons, "plddt": template.plddt}
    arrays["b_factors"] = template.b_factors
    if (atoms := template.atoms) is not None:
        arrays |= atoms._replace(names=atoms.names.view(np.uint32))._asdict()
    if template.surroundings is not None:
        arrays["surroundings"] = np.frombuffer(surroundings_to_bytes(template.surroundings), "u1")
    if template.profile is not None:
        arrays |= vars(template.profile)
    present = {key: np.ascontiguousarray(a) for key, a in arrays.items() if a is not None}
    return json.dumps(text, separators=(",", ":")), zlib.compress(
        safetensors.numpy.save(present), 1
    )


def unpack(name: str, chain: str, text: str, packed: bytes) -> Template:
    fields, arrays = json.loads(text), safetensors.numpy.load(zlib.decompress(packed))
    if "names" in arrays:
        fields["atoms"] = Atoms(arrays["residues"], arrays["names"].view("S4"), arrays["positions"])
    if "frequencies" in arrays:
        fields["profile"] = Profile(arrays["frequencies"], arrays["log_odds"])
    if "surroundings" in arrays:
        fields["surroundings"] = surroundings_from_bytes(arrays["surroundings"].tobytes())
    fields["numbers"] = tuple(fields.get("numbers") or counted(len(fields["sequence"])))
    fields |= {key: arrays.get(key) for key in ("plddt", "b_factors")}
    return Template(name=name, chain=chain, alpha_carbons=arrays["alpha_carbons"], **fields)


@contextmanager
def open_library(folder: Path | None, create: bool = False) -> Iterator["Library"]:
    """With no `folder`, a new library that lasts until the block ends.

    To `create` one also brings it to the present format. Otherwise it is read as it is.
    """
    if folder and not is_library(folder):
        if not create:
            raise InputError(f"{folder}: not a library; `jaxthread index` makes one")
        folder.mkdir(parents=True, exist_ok=True)
    try:
        path = folder / DATABASE if folder else ""
        with closing(
            sqlite3.connect(
                path, timeout=WAIT_SECONDS, isolation_level=None, check_same_thread=False
            )
        ) as database:
            yield Library(database, folder, create or not folder)
    except (sqlite3.DatabaseError, zlib.error) as error:
        raise InputError(f"{folder or 'the temporary library'}: {error}") from error


class Library:
    def __init__(self, database: sqlite3.Connection, folder: Path | None, create: bool) -> None:
        self.run, self.database, self.folder = database.execute, database, folder
        self.encodings = folder and folder / "encodings"
        """Where the aligner keeps its encodings of the chains that have reached it."""
        self.listed: tuple[object, list[Entry]] = (None, [])
        self.run("PRAGMA foreign_keys = ON")
        self.run(f"PRAGMA cache_size = -{CACHE_KIB}")
        if create and self.version() < FORMAT:
            with self.writing():
                self.migrate()
        if not 0 < self.version() <= FORMAT:
            cause = (
                "needs a newer jaxthread" if self.version() else "is unfinished; run `index` again"
            )
            raise InputError(f"{folder}: this library {cause}")

    def migrate(self) -> None:
        if not self.version() and self.run("SELECT 1 FROM sqlite_master").fetchone():
            raise InputError(f"{self.folder}: its {DATABASE} is another program's database")
        for version in range(self.version(), FORMAT):
            for statement in (*MIGRATIONS[version], f"PRAGMA user_version = {version + 1}"):
                self.run(statement)

    def version(self) -> int:
        return int(self.run("PRAGMA user_version").fetchone()[0])

    @contextmanager
    def writing(self) -> Iterator[None]:
        """All of the block's changes or none. Another writer waits its turn."""
        self.run("BEGIN IMMEDIATE")
        try:
            with self.database:
                yield
        except BaseException:
            self.listed = (None, [])  # It may have been made from what was just rolled back.
            raise

    def entries(self) -> list[Entry]:
        """By name. Where chains would share one, each is named by its file and chain instead.

        A file that is in several of the folders counts once.
        """
        state = self.run("PRAGMA data_version").fetchone(), self.database.total_changes
        if state != self.listed[0]:
            select = """SELECT name, chains.id, length FROM files JOIN chains ON file = files.id
                WHERE NOT missing ORDER BY name"""
            entries = list(map(Entry._make, self.run(select)))
            shared = any(a.name == b.name for a, b in itertools.pairwise(entries))
            self.listed = state, self.told_apart() if shared else entries
        return list(self.listed[1])

    def told_apart(self) -> list[Entry]:
        rows, first = [], dict[tuple[str, str], str]()
        for folder, *row in self.run(
            "SELECT folder, name, path, chain, substr(digest, 1, 64), chains.id, length "
            "FROM files JOIN chains ON file = files.id WHERE NOT missing ORDER BY files.id"
        ):
            if first.setdefault((row[0], row[3]), folder) == folder:
                rows.append(row)
        names = [row[0] for row in rows]
        for pattern in ("{1}_{2}", "{1}_{2}_{3:.8}"):
            uses = Counter(names)
            names = [
                n if uses[n] == 1 else pattern.format(*row)
                for n, row in zip(names, rows, strict=True)
            ]
        return sorted(Entry(name, *row[4:]) for name, row in zip(names, rows, strict=True))

    def row(self, entry: Entry, columns: str) -> tuple:
        found = self.run(f"SELECT {columns} FROM chains WHERE id = ?", [entry.id]).fetchone()
        if found is None:
            raise InputError(f"{self.folder}: {entry.name} was removed just now; run this again")
        return tuple(found)

    def template(self, entry: Entry) -> Template:
        return unpack(entry.name, *self.row(entry, "chain, text, arrays"))

    def sequence(self, entry: Entry) -> str:
        return str(json.loads(*self.row(entry, "text"))["sequence"])

    def digest(self) -> str:
        """Changes when the templates or their names do."""
        digest = hashlib.sha256("\0".join(entry.name for entry in self.entries()).encode())
        select = "SELECT path || ' ' || digest FROM files WHERE NOT missing ORDER BY 1"
        for (file,) in self.run(select):
            digest.update(file.encode())
        return digest.hexdigest()

    def about(self) -> dict[str, str]:
        """Where a downloaded library came from. Others have nothing."""
        return dict(self.run("SELECT key, value FROM about") if self.version() > 2 else ())

    def set_about(self, about: Mapping[str, str]) -> None:
        self.database.executemany("INSERT OR REPLACE INTO about VALUES (?, ?)", about.items())

    def sources(self) -> list[Source]:
        return [Source(*row) for row in self.run("SELECT folder, path, stamp, digest FROM files")]

    def trails(self) -> dict[str, list[str]]:
        """For each folder, the hashes of those on the way to it. The first format has none."""
        rows = self.run("SELECT folder, trail FROM folders") if self.version() > 1 else ()
        return {folder: trail.split() for folder, trail in rows}

    def set_trail(self, folder: str, trail: Sequence[str]) -> None:
        self.run("INSERT OR REPLACE INTO folders VALUES (?, ?)", (folder, " ".join(trail)))

    def move(self, folder: str, into: str, prefix: str) -> None:
        """Make one folder's files another's, under `prefix`. Those that it has already win."""
        update = "UPDATE OR IGNORE files SET folder = ?, path = ? || path WHERE folder = ?"
        self.run(update, (into, prefix, folder))
        for table in ("files", "folders"):
            self.run(f"DELETE FROM {table} WHERE folder = ?", [folder])

    def recognise(self, source: Source) -> bool:
        """Whether this file is here already. It may have been touched."""
        update = """UPDATE files SET stamp = :stamp, missing = 0
            WHERE folder = :folder AND path = :path AND digest = :digest"""
        return self.run(update, source._asdict()).rowcount > 0

    def add(self, source: Source, templates: Sequence[Template]) -> list[int]:
        """The new chains' ids. They take the place of any from an older copy of the file."""
        if self.recognise(source) or not templates:
            return []
        self.run("DELETE FROM files WHERE folder = ? AND path = ?", source[:2])
        file = self.run("INSERT INTO files VALUES (NULL, ?, ?, ?, ?, 0)", source).lastrowid
        insert = "INSERT INTO chains VALUES (NULL, ?, ?, ?, ?, ?, ?)"
        return [
            self.run(insert, (file, t.name, t.chain, len(t), *pack(t))).lastrowid or 0
            for t in templates
        ]

    def set_missing(self, sources: Iterable[Source], missing: bool) -> int:
        """Leave files out of searches, or bring them back. Returns how many changed."""
        update = "UPDATE files SET missing = ?1 WHERE folder = ?2 AND path = ?3 AND missing != ?1"
        return self.database.executemany(update, ((missing, *s[:2]) for s in sources)).rowcount

    def set_others_missing(self, folder: str, stamp: str, missing: bool) -> int:
        """`set_missing`, for the folder's files that have another stamp."""
        update = "UPDATE files SET missing = ?1 WHERE folder = ?2 AND stamp != ?3 AND missing != ?1"
        return self.run(update, (missing, folder, stamp)).rowcount

    def remove(self, entries: Iterable[Entry], missing: bool = False) -> None:
        """Indexing their folder again brings them back, if their files are still in it."""
        copies = """SELECT copy.id FROM chains AS own JOIN files ON own.file = files.id
            JOIN files AS other ON other.digest >= substr(files.digest, 1, 64)
                AND other.digest < substr(files.digest, 1, 64) || '~'
            JOIN chains AS copy ON copy.file = other.id AND copy.name = own.name
            WHERE own.id = ? AND (copy.id = own.id OR other.folder != files.folder)"""
        ids = [row for entry in entries for row in self.run(copies, [entry.id])]
        self.database.executemany(UNLIKE_ITS_FILE, ids)
        self.database.executemany("DELETE FROM chains WHERE id = ?", ids)
        if missing:
            self.run("DELETE FROM files WHERE missing")

    def revise(self, entry: Entry, template: Template) -> None:
        """Store a chain otherwise than as it was read, until its file is next indexed."""
        self.run(UNLIKE_ITS_FILE, [entry.id])
        self.run("UPDATE chains SET text = ?, arrays = ? WHERE id = ?", (*pack(template), entry.id))
        self.delete_summaries("chain = ?", entry.id)

    def absorb(self, other: "Library") -> None:
        """Add the files of `other`, with their summaries and encodings."""
        chains = "SELECT id, name, chain, text, arrays FROM chains WHERE file = ?"
        summaries = "SELECT weights, keys, vectors FROM summaries WHERE chain = ?"
        with self.writing():
            for file, *source, missing in other.run("SELECT * FROM files").fetchall():
                rows = other.run(chains, [file]).fetchall()
                if other.version() < FORMAT:  # As in its migration.
                    source[2:] = "", source[3] + IN_PART
                added = self.add(Source(*source), [unpack(*row[1:]) for row in rows])
                self.set_missing([Source(*source)], missing)
                for new, (old, *_) in zip(added, rows, strict=False):
                    for row in other.run(summaries, [old]):
                        self.add_summary(new, *row)
            for folder, trail in other.trails().items():
                self.set_trail(folder, trail)
        if self.encodings and other.encodings:
            for path in other.encodings.glob("*/*/[!.]*.npy"):
                with replacing(self.encodings / path.relative_to(other.encodings)) as scratch:
                    shutil.copyfile(path, scratch)

    def add_summary(self, chain: int, weights: str, keys: bytes, vectors: bytes) -> None:
        if not (found := self.run("SELECT length FROM chains WHERE id = ?", [chain]).fetchone()):
            return
        self.run(
            "INSERT OR IGNORE INTO summaries VALUES (?, ?, ?, ?)", (chain, weights, keys, vectors)
        )
        if self.version() > 2:
            outline = outline_of(np.frombuffer(vectors, np.int8).reshape(*found, -1))
            self.run("INSERT OR IGNORE INTO outlines VALUES (?, ?, ?)", (chain, weights, outline))

    def unsummarised(self, weights: str) -> set[int]:
        done = self.run("SELECT chain FROM summaries WHERE weights = ?", [weights])
        return {entry.id for entry in self.entries()}.difference(chain for (chain,) in done)

    def keys(self, weights: str) -> dict[int, bytes]:
        """For each chain that has a summary under those weights."""
        return dict(self.run("SELECT chain, keys FROM summaries WHERE weights = ?", [weights]))

    def vectors(self, entry: Entry, weights: str) -> np.ndarray:
        select = "SELECT vectors FROM summaries WHERE chain = ? AND weights = ?"
        if (found := self.run(select, (entry.id, weights)).fetchone()) is None:
            raise InputError(f"{self.folder}: {entry.name} was changed just now; run this again")
        return np.frombuffer(found[0], np.int8).reshape(entry.length, -1)

    def outlines(self, entries: Sequence[Entry], weights: str) -> list[bytes]:
        """Summaries from before the third format have none stored."""
        select = """SELECT chain, rows FROM outlines
            WHERE weights = ? AND chain IN (SELECT value FROM json_each(?))"""
        ids = json.dumps([entry.id for entry in entries])
        stored = dict(self.run(select, (weights, ids)) if self.version() > 2 else ())
        return [stored.get(e.id) or outline_of(self.vectors(e, weights)) for e in entries]

    def forget_summaries(self, but: str) -> None:
        self.delete_summaries("weights != ?", but)

    def delete_summaries(self, condition: str, value: object) -> None:
        for table in ("summaries", "outlines") if self.version() > 2 else ("summaries",):
            rows = f"SELECT rowid FROM {table} WHERE {condition}"  # An index alone answers this.
            self.run(f"DELETE FROM {table} WHERE rowid IN ({rows})", [value])

    def is_writable(self) -> bool:
        try:
            with self.writing():
                self.run(f"PRAGMA user_version = {self.version()}")
        except sqlite3.OperationalError:
            return False
        return True

    def copy_to(self, other: "Library") -> None:
        self.database.backup(other.database)
        other.listed = (None, [])
