"""Collections of structures: a tar archive, or databases, which a folder or an archive may hold."""

import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from jaxthread.io.archives import is_archive, open_archive
from jaxthread.io.foldcomp import read_foldcomp
from jaxthread.io.foldseek import read_foldseek
from jaxthread.io.members import Members
from jaxthread.io.mmseqs import beside, is_table
from jaxthread.io.structure import is_structure_file
from jaxthread.runtime.files import stamp

OF_DATABASE = re.compile(r"(_h|_ca)?(\.(index|dbtype|lookup|\d+))?")
"""What follows a database's name in those of the files that are read."""


def belongs_to(database: str, name: str) -> bool:
    return name.startswith(database) and bool(OF_DATABASE.fullmatch(name, len(database)))


def databases_among(names: Collection[str]) -> list[str]:
    """Of a clustered one, only the representatives' tables."""
    tables = {name.removesuffix(".dbtype") for name in names if name.endswith(".dbtype")}
    foldseeks = {name for name in tables if f"{name}_ca" in tables}
    others = {name for name in tables if f"{name}.lookup" in names}
    return sorted(foldseeks - {f"{name}_seq" for name in foldseeks} or others)


def databases_at(source: Path) -> list[Path]:
    """By the name of one or of any of its files, or in a folder that has no structure files."""
    if source.is_dir():
        if any(map(is_structure_file, source.rglob("*"))):
            return []
        found = (path for ending in ("dbtype", "lookup") for path in source.rglob(f"*.{ending}"))
        return list(map(Path, databases_among({str(path) for path in found})))
    plain = re.sub(f"{OF_DATABASE.pattern}$", "", source.name, count=1)
    own = [source] if is_table(beside(source, "_ca")) else []
    return own or [path for path in (source.parent / plain, source) if is_table(path)][:1]


def database_files(source: Path) -> list[Path]:
    """Those that no output may overwrite."""
    return [
        path
        for database in databases_at(source)
        for path in database.parent.iterdir()
        if belongs_to(database.name, path.name)
    ]


def is_collection(source: Path) -> bool:
    return is_archive(source) or (not is_structure_file(source) and bool(databases_at(source)))


def read_databases(paths: Sequence[Path]) -> Members:
    found = [(read_foldseek if is_table(beside(p, "_ca")) else read_foldcomp)(p) for p in paths]
    each = itertools.chain(*(one.each for one in found))
    return Members(
        sum(one.total for one in found), each, stamp([beside(p, ".index") for p in paths])
    )


@contextmanager
def members_of(source: Path, scratch: Path | None = None) -> Iterator[Members]:
    """The tables of a database in an archive are unpacked below `scratch`, for the time being."""
    if not is_archive(source):
        yield read_databases(databases_at(source))
        return
    with open_archive(source) as archive, TemporaryDirectory(dir=scratch) as folder:
        if not (databases := databases_among(archive.files)):
            yield archive.structures()._replace(stamp=stamp([source]))
            return
        places = {
            name: Path(f"db{i}{name.removeprefix(database)}")
            for name in archive.files
            for i, database in enumerate(databases)
            if belongs_to(database, name)
        }
        archive.unpack(places, Path(folder))
        members = read_databases([Path(folder, f"db{i}") for i in range(len(databases))])
        yield members._replace(stamp=stamp([source]))
