"""Replacing a file at one stroke, and asking after files and disks."""

import errno
import hashlib
import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from jaxthread.values.errors import InputError


def real(path: Path) -> Path:
    """`Path.resolve`, but a loop of links is left for the next system call to report."""
    return Path(os.path.realpath(path))


def stamp(paths: Sequence[Path]) -> str:
    return " ".join(f"{status.st_size} {status.st_mtime_ns}" for status in map(Path.stat, paths))


def check_room(folder: Path, size: int) -> None:
    if size > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"{folder}: not enough disk space; {size / 1e9:,.2f} GB more is needed, "
            f"and {free / 1e9:,.2f} GB is free"
        )


def scratch_for(path: Path, token: str) -> Path:
    digest = hashlib.sha256(os.fsencode(token + path.name)).hexdigest()[:16]
    return path.with_name(f".jaxthread-{digest}{path.suffix[:16]}")


def inherit_permissions(scratch: Path, path: Path) -> None:
    try:
        old = path.stat()
    except FileNotFoundError:
        return
    if not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    scratch.touch(0o600)
    if os.name == "posix":
        with suppress(OSError):  # The group may be ours to give, though the owner is not.
            os.chown(scratch, -1, old.st_gid)
            os.chown(scratch, old.st_uid, -1)
    scratch.chmod(stat.S_IMODE(old.st_mode))


@contextmanager
def replacing(path: Path, token: str | None = None) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block succeeds.

    Whoever records the `token` can find, by `scratch_for`, what a killed process left.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = scratch_for(path, token or uuid4().hex)
    try:
        inherit_permissions(scratch, path)
        yield scratch
        scratch.replace(path)
    except OSError as error:
        error.filename = path
        raise
    finally:
        with suppress(OSError):
            scratch.unlink()
