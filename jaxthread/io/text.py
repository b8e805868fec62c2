"""Bytes and text in and out of files, gzipped or not."""

import gzip
import io
import os
import sys
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from jaxthread.runtime.files import real, replacing
from jaxthread.values.errors import InputError

STANDARD_STREAM = Path("-")
MOST_BYTES = 2**30
"""Of one file, unpacked."""
CHUNK = 2**20
UNMEASURED_CHUNKS = 32
"""A gzip file that unpacks to more is measured before it is held in memory."""
GZIP_MAGIC = b"\x1f\x8b"
OTHER_PACKINGS = (".bz2", ".xz", ".zst", ".zip")
MOST_LINKS = 40


def as_path(source: str | os.PathLike[str]) -> Path:
    """A `~user` who is unknown stays as written, as in a shell; `Path.expanduser` would raise."""
    return Path(os.path.expanduser(source))  # noqa: PTH111


def without_gz(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def check_size(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"{path}: too large; the limit for one file is {MOST_BYTES / 2**30:g} GiB, unpacked"
        )


def chunks(path: Path, file: BinaryIO | gzip.GzipFile) -> Iterator[bytes]:
    size = 0
    while chunk := file.read(CHUNK):
        check_size(path, size := size + len(chunk))
        yield chunk


def unpacked(path: Path, stored: bytes) -> bytes:
    rest = chunks(path, gzip.GzipFile(fileobj=io.BytesIO(stored)))
    start = list(islice(rest, UNMEASURED_CHUNKS))
    return gzip.decompress(stored) if deque(rest, 1) else b"".join(start)


def read_bytes(path: Path) -> bytes:
    """A file's contents, unpacked if gzipped, up to `MOST_BYTES`. `-` is standard input."""
    try:
        if path != STANDARD_STREAM:
            check_size(path, path.stat().st_size)
        with nullcontext(sys.stdin.buffer) if path == STANDARD_STREAM else path.open("rb") as file:
            stored = b"".join(chunks(path, file))
        return unpacked(path, stored) if stored.startswith(GZIP_MAGIC) else stored
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def read_text(path: Path, nulls: bool = False) -> str:
    """`read_bytes` as text, with Unix line ends.

    The databases of HH-suite and MMseqs2 end each entry with a null. With `nulls`, several may be
    in one file, and the nulls between them are kept.
    """
    return decoded(path, read_bytes(path), nulls)


def decoded(path: Path, data: bytes, nulls: bool = False) -> str:
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "replace").read()
    if "\0" in text:
        text = text.rstrip("\0\n")
    if "\0" in (text.replace("\n\0", "") if nulls else text):
        raise InputError(f"{path}: not UTF-8 text; save it as such, gzipped or not")
    if not text or text.isspace():
        raise InputError(f"{path}: the file is empty")
    return text


def encoded(text: str) -> bytes:
    """A name taken from a file's may hold bytes that are not UTF-8. Each becomes `?`."""
    return text.encode(errors="replace")


def descriptor_of(path: Path) -> int | None:
    """Of the open file that a name such as `-`, /dev/stdout or /dev/fd/3 stands for."""
    if path == STANDARD_STREAM:
        return 1
    for _ in range(MOST_LINKS):
        if path.name.isdecimal() and real(path.parent) == real(Path("/dev/fd")):
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def is_stream(path: Path) -> bool:
    return descriptor_of(path) is not None or path.is_char_device() or path.is_fifo()


def check_writable(path: Path) -> None:
    if path != STANDARD_STREAM and path.is_dir():
        raise InputError(f"{path}: is a folder, where a file's name is needed")
    if path.suffix.lower() in OTHER_PACKINGS:
        raise InputError(f"{path}: jaxthread compresses only as .gz")


def write_bytes(path: Path, data: bytes, token: str | None = None) -> None:
    """Gzipped if the name ends so. A file is replaced whole, and a stream is written to."""
    check_writable(path)
    data = data if path == without_gz(path) else gzip.compress(data, 6, mtime=0)
    if (descriptor := descriptor_of(path)) is not None:
        # Opening it again by name would erase a file that the shell has opened for appending.
        sys.stdout.flush()
        with open(descriptor, "wb", closefd=False) as file:
            file.write(data)
        return
    with nullcontext(path) if is_stream(path) else replacing(real(path), token) as scratch:
        scratch.write_bytes(data)


def write_text(path: Path, text: str) -> None:
    if path == STANDARD_STREAM:
        sys.stdout.write(encoded(text).decode())
    else:
        write_bytes(path, encoded(text))
