"""Filling a library from a folder of structures, and keeping the screen's summaries current."""

import hashlib
import logging
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from jaxthread.aligners.pairing import Aligner
from jaxthread.io.profiles import add_profile, profiles_in
from jaxthread.io.structure import read_chains, structure_files
from jaxthread.io.text import without_gz
from jaxthread.library.store import Library, Source, is_library, open_library
from jaxthread.runtime.progress import tracked
from jaxthread.values.errors import InputError
from jaxthread.values.proteins import Template

if TYPE_CHECKING:
    from jaxthread.aligners.screen import ScreenAligner

T = TypeVar("T")

PER_TRANSACTION = 64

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


def in_groups(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    while group := list(islice(remaining, PER_TRANSACTION)):
        yield group


def stamp(paths: Sequence[Path]) -> str:
    return " ".join(f"{status.st_size} {status.st_mtime_ns}" for status in map(Path.stat, paths))


def with_any_profile(structure: Path, *profiles: Path) -> list[Template]:
    chains = read_chains(structure)
    try:
        return add_profile(chains, profiles[0]) if profiles else chains
    except InputError as error:
        log.warning("skipped %s", error)
        return chains


def add_files(
    library: Library,
    source: Path,
    shard: Shard | None = None,
    keep_missing: bool = False,
    leave_out: Iterable[Path] = (),
) -> None:
    """Make the library follow a folder tree, or one file. Unreadable files are named and skipped.

    Files that have gone from the folder are left out of searches, but their chains stay stored.
    A profile of the same stem beside a structure is read with it.
    """
    skipped = {path.resolve() for path in leave_out}
    single = source.is_file()
    found = [source] if single else structure_files(source)
    paths = {
        path.relative_to(source.parent if single else source).as_posix(): path
        for path in found
        if not skipped or path.resolve() not in skipped
    }
    profiles = profiles_in({path.parent for path in found})
    folder = hashlib.sha256(bytes(source.resolve())).hexdigest()[:16]
    known = {old.path: old for old in library.sources() if old.folder == folder}
    with library.writing():
        library.set_missing(
            [old for old in known.values() if keep_missing or old.path in paths], False
        )
        gone = [old for old in known.values() if not (keep_missing or old.path in paths)]
        if count := library.set_missing(gone, True):
            log.warning(
                "%d files have left %s and are no longer searched; --keep-missing undoes that",
                count,
                source,
            )

    def read(name: str) -> Iterator[tuple[Source, list[Template]]]:
        try:
            files = [paths[name], *profiles.get(without_gz(paths[name]).with_suffix(""), ())[:1]]
            now = stamp(files)
            if name not in known or known[name].stamp != now:
                digest = hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()
                yield Source(folder, name, now, digest), with_any_profile(*files)
        except (InputError, OSError) as error:
            if single:
                raise
            log.warning("skipped %s", error)

    names = [name for name in paths if (shard or Shard()).owns(name)]
    for group in in_groups(
        new for name in tracked(names, len(names), "Reading") for new in read(name)
    ):
        with library.writing():
            for file, chains in group:
                library.add(file, chains)
    if names and not library.entries():
        raise InputError(f"{source}: none of its structure files could be read")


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


def encode_fully(library: Library, aligner: Aligner) -> None:
    """Make now the encodings that searches would otherwise make as they need them."""
    entries = sorted(library.entries(), key=lambda entry: entry.length)
    for group in in_groups(tracked(entries, len(entries), "Running the language model")):
        aligner.encode_templates([library.template(entry) for entry in group], library.encodings)


@contextmanager
def templates_at(source: Path, results: Path | None = None) -> Iterator[Library]:
    """A built library, or a temporary one of the structures at `source`.

    What an earlier run wrote under `results` is no template, even if that is in the tree.
    """
    built = is_library(source)
    with open_library(source if built else None) as library:
        if not built:
            earlier = [table.parent for table in results.glob("*/hits.tsv")] if results else []
            ours = [
                p for folder in earlier for p in (folder / "model.pdb", *folder.glob("handoff/*/*"))
            ]
            add_files(library, source, leave_out=ours)
        yield library
