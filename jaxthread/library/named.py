"""Finding the structures of hits that another program has named."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from jaxthread.io.collections import is_collection
from jaxthread.io.identifiers import reference_of
from jaxthread.io.profiles import profiles_in
from jaxthread.io.structure import structure_files
from jaxthread.io.text import without_gz
from jaxthread.library.indexing import templates_at, with_any_profile
from jaxthread.library.store import Library, Source, is_library, open_library
from jaxthread.values.errors import InputError
from jaxthread.values.proteins import Template

SHOWN = 5
CHAIN_OF_ENTRY = re.compile(r"(?i:pdb_?)?\d\w{3,7}_[A-Za-z0-9]{1,4}")

log = logging.getLogger(__name__)


def folded(name: str) -> str:
    """In lower case, but for the chain of ENTRY_CHAIN: large entries have both an A and an a."""
    entry, _, chain = name.rpartition("_")
    return f"{entry.lower()}_{chain}" if entry else name.lower()


def stored_finder(library: Library) -> Callable[[str], Template | None]:
    """A name is a template's, or ENTRY_CHAIN however the library spells that."""
    entries = library.entries()[::-1]
    known = {reference_of(e.name): e for e in entries} | {folded(e.name): e for e in entries}

    def find(name: str) -> Template | None:
        entry = known.get(folded(name)) or known.get(reference_of(name) or name)
        return library.template(entry) if entry else None

    return find


def file_finder(folder: Path) -> Callable[[str], Template | None]:
    """A name is a file's stem, or ENTRY_CHAIN for `entry.cif` or `pdbentry.ent`.

    Letter case does not matter, but for a chain's.
    """
    stems = {without_gz(path).stem: path for path in structure_files(folder)}
    files = {folded(stem): path for stem, path in stems.items()}
    in_any_case = {stem.lower(): path for stem, path in stems.items()}

    @lru_cache(maxsize=8)
    def chains(path: Path) -> list[Template]:
        beside = profiles.get(without_gz(path).with_suffix(""), ())
        return with_any_profile(path, *beside)

    def find(name: str) -> Template | None:
        entry, _, chain = name.rpartition("_")
        if path := stems.get(name) or files.get(folded(name)):
            return max(chains(path), key=lambda template: (template.chain == chain, len(template)))
        # A file whose name differs in case must show by its contents that it is no other chain.
        if path := in_any_case.get(name.lower()):
            if not CHAIN_OF_ENTRY.fullmatch(name):
                return max(chains(path), key=len)
            if template := next((t for t in chains(path) if t.chain == chain), None):
                return template
        if not (path := in_any_case.get(entry.lower()) or in_any_case.get(f"pdb{entry.lower()}")):
            return None
        if template := next((t for t in chains(path) if t.chain == chain), None):
            return template
        raise InputError(f"{path}: no protein chain {chain!r}")

    profiles = profiles_in({path.parent for path in files.values()})
    return find


@contextmanager
def named_templates(
    folder: Path, names: Sequence[str], mask_plddt: bool | None = None
) -> Iterator[Library]:
    absent = []
    with ExitStack() as opened, open_library(None) as library:
        if is_library(folder) or is_collection(folder):
            find = stored_finder(opened.enter_context(templates_at(folder)))
        else:
            find = file_finder(folder)
        for name in names:
            try:
                if template := find(name):
                    library.add(
                        Source("", name, "", ""),
                        [replace(template.with_masking(mask_plddt), name=name)],
                    )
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
