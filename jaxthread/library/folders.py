"""Telling which of a library's folders one on disk is: the same, a part, a copy, or one that moved.

A library that is shared should not show its maker's paths, so it knows a folder by hashes alone.
"""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import cache
from pathlib import Path, PurePosixPath

from jaxthread.library.store import Library, Source
from jaxthread.runtime.files import real


def stored_name(path: os.PathLike[str] | str) -> str:
    """Bytes that are not UTF-8 are spelled out, since SQLite takes nothing else."""
    return os.fsencode(path).decode(errors="backslashreplace")


def key_of(path: Path) -> str:
    return hashlib.sha256(bytes(path)).hexdigest()[:16]


def trail_of(path: Path) -> list[str]:
    """The key of each folder on the way down to it, and its own."""
    return [key_of(step) for step in (*reversed(path.parents), path)]


def children(folder: Path) -> dict[str, Path]:
    return {key_of(child): child for child in folder.iterdir()} if folder.is_dir() else {}


def has_gone(
    trail: Sequence[str],
    files: Sequence[Source],
    near: Path,
    listing: Callable[[Path], dict[str, Path]],
) -> bool:
    """Whether none of these files is where it was. The way there starts from a folder above `near`.

    With no trail, as in a library of the first format, there is no sign that they are still there.
    """
    here = next((step for step in (near, *near.parents) if key_of(step) in trail), None)
    if here is None:
        return True
    try:
        for key in trail[trail.index(key_of(here)) + 1 :]:
            if (here := listing(here).get(key)) is None:
                return True
        return not (here.is_file() or any((here / file.path).exists() for file in files))
    except OSError:
        return False


def moved_to(
    files: Sequence[Source], found: Collection[str], digest: Callable[[str], str | None]
) -> str | None:
    """The prefix under which a folder's files are among those `found` now, if they seem to be.

    One must be unchanged, and half the names must agree: another collection may overlap a little.
    """
    by_name = defaultdict(list)
    for path in found:
        by_name[PurePosixPath(path).name].append(path)
    prefixes = (
        path.removesuffix(file.path)
        for file in files
        for path in sorted(by_name[PurePosixPath(file.path).name], key=len)
        if f"/{path}".endswith(f"/{file.path}") and digest(path) == file.checksum
    )
    if (prefix := next(prefixes, None)) is None:
        return None
    shared = sum(prefix + file.path in found for file in files)
    there = sum(path.startswith(prefix) for path in found)
    return prefix if 2 * shared >= min(len(files), there) else None


def settle(
    library: Library, source: Path, found: Collection[str], digest: Callable[[str], str | None]
) -> tuple[str, str]:
    """Put all that the library has from `source` under one folder's key.

    `found` are the names of the files in `source` now. Returns the key, which is that of the
    outermost folder that was indexed, and what comes before those names in the stored paths.
    """
    single, stored = source.is_file(), defaultdict(list)
    source = real(source.parent) / source.name if single else real(source)
    base = source.parent if single else source
    for file in library.sources():
        stored[file.folder].append(file)
    root = next((above for above in reversed(source.parents) if key_of(above) in stored), source)
    within = base.parts[len(root.parts) :]
    key, prefix = key_of(root), "".join(f"{stored_name(part)}/" for part in within)
    stored.pop(key, None)

    # Where the stored paths of each part of `source` begin, if it was indexed by itself.
    places = {key_of(source): ""}
    for name in map(PurePosixPath, found if stored and not single else ()):
        for part in (name, *name.parents[:-1]):
            start = name.parent if part == name else part
            places[key_of(base / part)] = "".join(f"{step}/" for step in start.parts)

    trails, listing, digest = library.trails(), cache(children), cache(digest)
    for other, files in stored.items():
        place = places.get(other)
        if place is None and (len(files) == 1 or not single):
            if not has_gone(trail := trails.get(other, []), files, base, listing):
                continue
            place = moved_to(files, found, digest)
            if place is None and key_of(source) in trail:
                place = f"{other}/"  # A part that was deleted, and whose name is not known.
        if place is not None:
            with library.writing():
                library.move(other, key, prefix + place)
    with library.writing():
        library.set_trail(key, trail_of(root))
    return key, prefix
