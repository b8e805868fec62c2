"""Public collections: installing one under its name, and finding it again."""

import logging
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from pathlib import Path
from urllib.parse import unquote, urlsplit

from jaxthread.io.addresses import COLLECTIONS, mirrored
from jaxthread.io.collections import is_collection, members_of
from jaxthread.io.locations import libraries_folder
from jaxthread.io.members import Unusable
from jaxthread.io.text import as_path
from jaxthread.library.indexing import add_members
from jaxthread.library.store import DATABASE, Library, is_library, open_library
from jaxthread.runtime.files import check_room
from jaxthread.values.errors import InputError, Unreachable

DEFAULT = "pdb"
TRIES = 6
BYTES_PER_MEMBER = 20_000

log = logging.getLogger(__name__)


def locate(templates: str | os.PathLike[str]) -> Path:
    """A path that exists wins over the name of a library. Nothing is downloaded."""
    path, name = as_path(templates), str(templates).lower()
    if name not in COLLECTIONS or path.exists() or is_collection(path):
        return path
    if not is_library(libraries_folder() / name):
        raise InputError(
            f"the library {name} is not installed; run `jaxthread download {name}` "
            f"({COLLECTIONS[name].download:g} GB), or name a folder of structures"
        )
    return libraries_folder() / name


def installed(name: str) -> dict[str, str]:
    """Its `version`, `date` and count of `chains`; nothing if it is absent or cannot be read."""
    with suppress(InputError), open_library(libraries_folder() / name) as library:
        return library.about()
    return {}


def workshop(name: str) -> Path:
    """Holds all that a download has made until its library is whole."""
    return libraries_folder() / f".{name}.partial"


def check_replaceable(folder: Path) -> None:
    if not is_library(folder):
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder}: is in the way, and is no library; move it")
        return
    try:
        with open_library(folder) as library:
            is_ours = bool(library.about())
    except InputError as error:
        raise InputError(f"{error}; delete it to download it afresh") from error
    if not is_ours:
        raise InputError(f"{folder}: is a library that `download` did not make; move it")


def build(archive: Path, work: Path, version: str, encode: Callable[[Library], None]) -> None:
    shutil.rmtree(scratch := work / "unpacked", ignore_errors=True)
    scratch.mkdir()
    with open_library(work / "library", create=True) as library:
        with members_of(archive, scratch) as members:
            begun = (work / "library" / DATABASE).stat().st_size
            check_room(work, members.total * BYTES_PER_MEMBER - begun)
            log.info("reading %s structures", f"{members.total:,}")
            add_members(library, archive, members)
        with library.writing():
            library.remove([], missing=True)  # Those of an older archive, whose run was stopped.
        log.info("encoding %s chains", chains := f"{len(library.entries()):,}")
        encode(library)
        with library.writing():
            library.set_about({"version": version, "date": str(date.today()), "chains": chains})


def renew(name: str, url: str | None, encode: Callable[[Library], None]) -> bool:
    from jaxthread.io.transfer import Transfer  # requests is slow to import

    work, folder, public = workshop(name), libraries_folder() / name, COLLECTIONS[name]
    if url and url.startswith("file://"):
        url = unquote(urlsplit(url).path)
    if url and "://" not in url:
        if not is_collection(archive := as_path(url)):
            raise InputError(f"{url}: is no http or https address, nor an archive on this machine")
        version = archive.name
    else:
        spare = 0 if url or is_library(work / "library") else int(public.installed * 1e9)
        archive, known = work / f"{name}.tar", installed(name).get("version")
        transfer = Transfer(url or mirrored(public.url), archive, spare, known)
        log.info("fetching %s", transfer.url)
        if not transfer.run(TRIES):
            with open_library(folder, create=True) as library:
                encode(library)
            return False
        version = transfer.version()
    build(archive, work, version, encode)
    if is_library(folder):
        with open_library(folder) as old:
            old.is_writable()  # Clears a dead writer's journal, which would spoil the new file.
        (work / "library" / DATABASE).replace(folder / DATABASE)
    else:
        (work / "library").replace(folder)
    return True


def install(name: str, url: str | None, encode: Callable[[Library], None]) -> bool:
    """False if the library is up to date. A run that fails or is killed changes no library."""
    from filelock import FileLock, Timeout

    if name not in COLLECTIONS:
        raise InputError(f"no collection {name!r}: choose from {', '.join(COLLECTIONS)}")
    check_replaceable(libraries_folder() / name)
    libraries_folder().mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(libraries_folder() / f".{name}.lock", timeout=0):
            (work := workshop(name)).mkdir(exist_ok=True)
            try:
                changed = renew(name, url, encode)
            except Unusable:
                shutil.rmtree(work)
                raise
            except Unreachable as error:
                raise InputError(f"{error}; the same command will go on from here") from error
            finally:
                with suppress(OSError):
                    work.rmdir()
            shutil.rmtree(work, ignore_errors=True)
            return changed
    except Timeout as error:
        raise InputError(f"another jaxthread is downloading {name} just now") from error
