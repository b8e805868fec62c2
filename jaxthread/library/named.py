"""Finding the structures of hits that another program has named."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from jaxthread.io.profiles import profiles_in
from jaxthread.io.structure import structure_files
from jaxthread.io.text import without_gz
from jaxthread.library.indexing import with_any_profile
from jaxthread.library.store import Library, Source, open_library
from jaxthread.values.errors import InputError
from jaxthread.values.proteins import Template

SHOWN = 5

log = logging.getLogger(__name__)


@contextmanager
def named_templates(folder: Path, names: Sequence[str]) -> Iterator[Library]:
    """A name is a file's stem in any case, or ENTRY_CHAIN for `entry.cif` or `pdbentry.ent`."""
    files = {without_gz(path).stem.lower(): path for path in structure_files(folder)}

    @lru_cache(maxsize=8)
    def chains(path: Path) -> list[Template]:
        beside = profiles.get(without_gz(path).with_suffix(""), ())
        return with_any_profile(path, *beside)

    def find(name: str) -> Template | None:
        entry, _, chain = name.rpartition("_")
        if path := files.get(name.lower()):
            return max(chains(path), key=lambda template: (template.chain == chain, len(template)))
        if (path := files.get(entry.lower()) or files.get(f"pdb{entry.lower()}")) is None:
            return None
        if template := next((t for t in chains(path) if t.chain == chain), None):
            return template
        raise InputError(f"{path}: no protein chain {chain!r}")

    profiles, absent = profiles_in({path.parent for path in files.values()}), []
    with open_library(None) as library:
        for name in names:
            try:
                if template := find(name):
                    library.add(Source("", name, "", ""), [replace(template, name=name)])
                else:
                    absent.append(name)
            except InputError as error:
                log.warning("skipped %s", error)
        shown = ", ".join(map(repr, absent[:SHOWN])) + (" and others" if absent[SHOWN:] else "")
        if not library.entries():
            raise InputError(
                f"{folder}: has a usable structure for none of the {len(names)} hits {shown}"
            )
        if absent:
            log.warning(
                "%s has no structure for %d of %d hits: %s", folder, len(absent), len(names), shown
            )
        yield library
