"""Filling a library from a folder or a collection, and keeping the screen's summaries current."""

import hashlib
import itertools
import logging
import os
import stat
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from jaxthread.io.alignments import one_word
from jaxthread.io.collections import is_collection, members_of
from jaxthread.io.members import Members, Unusable
from jaxthread.io.profiles import add_profile, profiles_in
from jaxthread.io.results import is_our_output
from jaxthread.io.structure import read_chains, structure_files
from jaxthread.io.text import check_size, without_gz
from jaxthread.library.folders import key_of, settle, stored_name
from jaxthread.library.store import Entry, Library, Source, in_groups, is_library, open_library
from jaxthread.runtime.files import real, stamp
from jaxthread.runtime.progress import tracked
from jaxthread.values.errors import InputError
from jaxthread.values.proteins import Template

if TYPE_CHECKING:
    from jaxthread.aligners.networks import NetworkAligner
    from jaxthread.aligners.screen import ScreenAligner

T = TypeVar("T")

CHOICES = {None: "", True: " masked", False: " unmasked"}
"""These end a digest, so that a file that was indexed with other masking counts as changed."""
SKIPS_SHOWN = 10
GONE = "%d files have left %s and are no longer searched; --keep-missing undoes that"

log = logging.getLogger(__name__)


class Shard(NamedTuple):
    """Part `number` of `parts`, from 1."""

    number: int = 1
    parts: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        number, _, parts = (part.strip() for part in text.partition("/"))
        if not (number.isdecimal() and parts.isdecimal() and 1 <= int(number) <= int(parts)):
            raise InputError(f"--shard is I/N with I from 1 to N, such as 3/10, not {text!r}")
        return cls(int(number), int(parts))

    def block(self, items: Sequence[T]) -> Sequence[T]:
        return items[
            len(items) * (self.number - 1) // self.parts : len(items) * self.number // self.parts
        ]

    def owns(self, name: str) -> bool:
        """By a hash, so that no file changes its shard when others come and go."""
        return zlib.crc32(name.encode()) % self.parts == self.number - 1


def digest_of(paths: Sequence[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        if not stat.S_ISREG((status := path.stat()).st_mode):
            raise InputError(f"{path}: not a regular file")  # Reading a pipe could wait for ever.
        check_size(path, status.st_size)
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def with_any_profile(structure: Path, *profiles: Path) -> list[Template]:
    chains = [replace(chain, name=stored_name(chain.name)) for chain in read_chains(structure)]
    try:
        return add_profile(chains, profiles[0]) if profiles else chains
    except InputError as error:
        log.warning("skipped %s", error)
        return chains


def files_at(source: Path) -> dict[str, list[Path]]:
    """Each structure by its name within `source`, with any profile of the same stem beside it."""
    single = source.is_file()
    found = [source] if single else structure_files(source)
    profiles = profiles_in({path.parent for path in found})
    return {
        stored_name(path.name if single else path.relative_to(source).as_posix()): [
            path,
            *profiles.get(without_gz(path).with_suffix(""), ())[:1],
        ]
        for path in found
    }


def add_members(
    library: Library,
    source: Path,
    members: Members,
    shard: Shard | None = None,
    keep_missing: bool = False,
    mask_plddt: bool | None = None,
) -> None:
    """`add_files` for a collection, whose members are compared by their contents, one at a time."""
    folder, run, skipped = f"{key_of(real(source))}:", members.stamp, 0
    seen: dict[int, int] = {}
    for group in in_groups(tracked(members.each, members.total, "Reading")):
        with library.writing():
            for member in group:
                name, digest = stored_name(member.name), hashlib.sha256(member.contents).hexdigest()
                if seen.setdefault(hash(name), hash(digest)) != hash(digest):
                    name += f"~{digest[:8]}"  # A database may give two entries one name.
                file = Source(folder, name, run, digest + CHOICES[mask_plddt])
                if library.recognise(file) or not (shard or Shard()).owns(name):
                    continue
                try:
                    chains = [replace(t, name=stored_name(t.name)) for t in member.read()]
                except InputError as error:
                    if (skipped := skipped + 1) <= SKIPS_SHOWN:
                        log.warning("skipped %s: %s", one_word(name), error)
                    continue
                library.add(file, [chain.with_masking(mask_plddt) for chain in chains])
    if skipped > SKIPS_SHOWN:
        log.warning("skipped %d more", skipped - SKIPS_SHOWN)
    if skipped == members.total:
        raise Unusable(f"{source}: holds no structure that can be a template")
    with library.writing():
        if (gone := library.set_others_missing(folder, run, not keep_missing)) and not keep_missing:
            log.warning(GONE, gone, source)


def add_files(
    library: Library,
    source: Path,
    shard: Shard | None = None,
    keep_missing: bool = False,
    trust_stamps: bool = True,
    mask_plddt: bool | None = None,
) -> None:
    """Make the library follow a folder tree, a collection or a file. What is unreadable is skipped.

    Files that have gone or become unreadable are left out of searches; their chains stay stored.
    """
    if is_collection(source):
        with members_of(source) as members:
            add_members(library, source, members, shard, keep_missing, mask_plddt)
        return
    single, files, choice = source.is_file(), files_at(source), CHOICES[mask_plddt]

    def digest_if_readable(name: str) -> str | None:
        with suppress(InputError, OSError):
            return digest_of(files[name])
        return None

    folder, prefix = settle(library, source, files, digest_if_readable)
    known = {
        old.path.removeprefix(prefix): old
        for old in library.sources()
        if old.folder == folder and old.path.startswith(prefix)
    }
    # A hidden folder is not listed with the tree, but may have been indexed by itself.
    absent = [] if single else [name for name in known if name not in files]
    gone = [known[name] for name in absent if not os.path.isfile(source / name)]  # noqa: PTH113
    with library.writing():
        if library.set_missing(gone, not keep_missing) and not keep_missing:
            log.warning(GONE, len(gone), source)

    unchanged, ours = [], []

    def read(name: str) -> Iterator[tuple[Source, list[Template]]]:
        old = known.get(name)
        try:
            now = stamp(files[name]) + choice
            if old and trust_stamps and old.stamp == now:
                unchanged.append(old)
                return
            new = Source(folder, prefix + name, now, digest_of(files[name]) + choice)
            if old and old.digest == new.digest:
                yield new, []
                return
            # A model of the query would be its own best template, whatever it was built on.
            if single or not is_our_output(files[name][0]):
                yield new, [t.with_masking(mask_plddt) for t in with_any_profile(*files[name])]
                return
            ours.append(name)
            cause = None
        except (InputError, OSError) as error:
            cause = error
        if old:
            with library.writing():
                library.set_missing([old], True)
        if cause and single:
            raise cause
        if cause:
            log.warning("skipped %s", cause)

    names = [name for name in files if (shard or Shard()).owns(name)]
    for group in in_groups(
        new for name in tracked(names, len(names), "Reading") for new in read(name)
    ):
        with library.writing():
            for file, chains in group:
                library.add(file, chains)
    with library.writing():
        library.set_missing(unchanged, False)
    if ours:
        log.info(
            "%s: left out %d files that jaxthread wrote, such as %s", source, len(ours), ours[0]
        )
    if names and not library.entries():
        raise InputError(f"{source}: none of its structure files can be a template")


def encode_fully(library: Library, aligner: "NetworkAligner") -> None:
    """Make now the encodings that searches would otherwise make as they need them."""
    entries = sorted(library.entries(), key=lambda entry: entry.length)
    for group in in_groups(tracked(entries, len(entries), "Running the language model")):
        aligner.encode_templates([library.template(entry) for entry in group], library.encodings)


def summarise(library: Library, screen: "ScreenAligner") -> None:
    """Encode the chains that lack a summary under these weights. A killed run loses one group."""
    from jaxthread.runtime.devices import spread

    weights = screen.weights.fingerprint("screen")
    lacking = library.unsummarised(weights)
    waiting = [entry for entry in library.entries() if entry.id in lacking]
    small = all(entry.length <= 1500 for entry in waiting)
    summaries = spread(screen.summarise, map(library.template, waiting), small)
    for group in in_groups(tracked(zip(waiting, summaries, strict=True), len(waiting), "Encoding")):
        with library.writing():
            for entry, summary in group:
                library.add_summary(entry.id, weights, *(array.tobytes() for array in summary))


def remasked(library: Library, mask_plddt: bool) -> Iterator[tuple[Entry, Template]]:
    """The chains in which that choice masks other residues than the library does."""
    if mask_plddt and library.version() == 1:
        raise InputError(f"{library.folder}: holds no B-factors to mask by; index its folder again")
    for entry in library.entries():
        stored = library.template(entry)
        if (wanted := stored.with_masking(mask_plddt)).masked() != stored.masked():
            yield entry, wanted


def remask(library: Library, changes: Iterable[tuple[Entry, Template]]) -> None:
    with library.writing():
        for change in changes:
            library.revise(*change)


@contextmanager
def templates_at(source: Path, mask_plddt: bool | None = None) -> Iterator[Library]:
    """A built library, or a temporary one of the structures at `source`.

    A built one is copied if `mask_plddt` changes any of its chains.
    """
    if not is_library(source):
        with open_library(None) as library:
            add_files(library, source, mask_plddt=mask_plddt)
            yield library
        return
    with open_library(source) as library:
        changes = iter(()) if mask_plddt is None else remasked(library, mask_plddt)
        if (first := next(changes, None)) is None:
            yield library
            return
        with open_library(None) as copy:
            library.copy_to(copy)
            remask(copy, itertools.chain([first], changes))
            yield copy
