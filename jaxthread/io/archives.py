"""Tar archives. No member's name is ever used as a path on disk, and no link is made."""

import lzma
import shutil
import tarfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from gzip import BadGzipFile
from pathlib import Path, PurePosixPath
from typing import IO

from jaxthread.io.members import Member, Members, Unusable
from jaxthread.io.structure import MMCIF_SUFFIXES, STRUCTURE_SUFFIX, chains_in, stem_of
from jaxthread.io.text import (
    CHUNK,
    GZIP_MAGIC,
    MOST_BYTES,
    check_size,
    decoded,
    unpacked,
    without_gz,
)
from jaxthread.runtime.files import check_room
from jaxthread.values.errors import InputError
from jaxthread.values.proteins import Template

ENDINGS = (".tar", ".tgz", ".txz", ".tbz2", ".tar.gz", ".tar.xz", ".tar.bz2")
DAMAGE = (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, BadGzipFile)


def is_archive(path: Path) -> bool:
    return path.is_file() and path.name.lower().endswith(ENDINGS)


class Archive:
    def __init__(self, tar: tarfile.TarFile) -> None:
        self.tar = tar
        self.files = {PurePosixPath(one.name).as_posix(): one for one in tar if not one.isdir()}
        # tarfile takes a damaged header for the end, and stops before the checksum.
        assert tar.fileobj
        ending = [bool(rest.strip(b"\0")) for rest in iter(partial(tar.fileobj.read, CHUNK), b"")]
        if any(ending) or not ending:
            raise tarfile.ReadError("it does not end as one does")

    def open(self, name: str) -> IO[bytes]:
        """A link is followed only to another member."""
        try:
            if file := self.tar.extractfile(self.files[name]):
                return file
        except (KeyError, RecursionError):
            pass
        raise Unusable(f"{name}: is no file, nor a link to one within the archive")

    def size(self, name: str) -> int:
        return int(self.open(name).raw.size)  # type: ignore[attr-defined]

    def unpack(self, places: Mapping[str, Path], folder: Path) -> None:
        check_room(folder, sum(map(self.size, places)))
        for name, place in places.items():
            with (folder / place).open("wb") as file:
                shutil.copyfileobj(self.open(name), file)

    def structures(self) -> Members:
        """Files with a structure's ending or with none. Of one in two formats, the mmCIF."""
        chosen: dict[Path, str] = {}
        for name in self.files:
            plain = without_gz(Path(name))
            hidden = any(part.startswith(".") and part != ".." for part in plain.parts)
            if not hidden and (not plain.suffix or STRUCTURE_SUFFIX.fullmatch(plain.suffix)):
                twin = plain.with_suffix("") if plain.suffix in (".pdb", ".cif") else plain
                if twin not in chosen or plain.suffix in MMCIF_SUFFIXES:
                    chosen[twin] = name
        names = {*chosen.values()}
        return Members(len(names), (self.member(name) for name in self.files if name in names))

    def member(self, name: str) -> Member:
        path, contents = Path(name), b""

        def read() -> list[Template]:
            try:
                check_size(path, self.size(name))
                data = unpacked(path, contents) if contents.startswith(GZIP_MAGIC) else contents
                text = decoded(path, data)
            except (InputError, *DAMAGE) as error:
                raise InputError(str(error).removeprefix(f"{name}: ")) from error
            return chains_in(text, stem_of(path), without_gz(path).suffix)

        with suppress(Unusable):  # `read` says why
            contents = self.open(name).read() if self.size(name) <= MOST_BYTES else b""
        return Member(name, contents, read)


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    """It is read through once first, so that a damaged one gives nothing."""
    try:
        with tarfile.open(path) as tar:
            yield Archive(tar)
    except DAMAGE as error:
        cause = str(error).partition(":\n")[0]
        raise Unusable(f"{path}: not a whole tar archive ({cause})") from error
