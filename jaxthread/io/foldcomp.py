"""Foldcomp's databases, whose entries its own package turns into PDB text."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from jaxthread.io.members import Member, Members, Unusable
from jaxthread.io.mmseqs import Table, beside
from jaxthread.io.structure import chains_in, stem_of
from jaxthread.io.text import read_text
from jaxthread.values.errors import InputError
from jaxthread.values.proteins import Template

MAGIC = b"FCMP"


def read_foldcomp(path: Path) -> Members:
    table = Table(path)
    if not table[table.keys[0]].startswith(MAGIC):
        raise Unusable(f"{path}: has no coordinates, as Foldcomp's or in a table {path.name}_ca")
    try:
        import foldcomp
    except ImportError as error:
        raise InputError(f"{path}: needs Foldcomp: pip install 'jaxthread[foldcomp]'") from error
    rows = (line.split("\t") for line in read_text(beside(path, ".lookup")).splitlines())
    names = {row[0]: stem_of(Path(row[1])) for row in rows if len(row) > 1}

    def read(name: str, record: bytes) -> list[Template]:
        try:
            text = foldcomp.decompress(record)[1]
        except (foldcomp.error, UnicodeError) as error:
            raise InputError(f"not a record of Foldcomp's ({error})") from error
        # A record that had no title is given its name for one.
        chains = chains_in(text, name)
        return [replace(t, description="") if t.description == name else t for t in chains]

    def each() -> Iterator[Member]:
        for key in table.keys:
            if not (name := names.get(str(key))):
                raise Unusable(f"{path}.lookup: has no name for entry {key}")
            # Some databases end a record with a null, and in others that byte is the record's own.
            record = table.stored(*table.span(key))
            yield Member(name, record, partial(read, name, record))

    return Members(len(table.keys), each())
