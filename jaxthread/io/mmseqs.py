"""The tables of MMseqs2, in which Foldseek and Foldcomp keep their databases.

`X` holds the entries, or `X.0`, `X.1` and so on do. `X.index` has each one's key, offset and
length, and `X.dbtype` the table's type and flags.
"""

import itertools
from bisect import bisect_right
from pathlib import Path

import numpy as np

from jaxthread.io.members import Unusable
from jaxthread.io.text import MOST_BYTES

COMPRESSED = 1 << 31
PADDED = 8 << 16
"""For GPUs: letters are codes, and the index counts a line end and a null that are not there."""


def beside(path: Path, ending: str) -> Path:
    return path.with_name(path.name + ending)


def is_table(path: Path) -> bool:
    return bool(path.name) and beside(path, ".dbtype").is_file()


def parts_of(path: Path) -> list[Path]:
    numbered = (beside(path, f".{i}") for i in itertools.count())
    return list(itertools.takewhile(Path.is_file, numbered)) or [path]


class Table:
    def __init__(self, path: Path) -> None:
        self.path, self.parts = path, parts_of(path)
        try:
            self.flags = int.from_bytes(beside(path, ".dbtype").read_bytes()[:4], "little")
            self.starts = [0, *itertools.accumulate(part.stat().st_size for part in self.parts)]
            if not beside(path, ".index").stat().st_size:
                raise ValueError
            index = np.loadtxt(beside(path, ".index"), "i8,i8,i8", comments=None, ndmin=1)
        except OSError as error:
            raise Unusable(f"{error.filename}: {error.strerror}; the database needs it") from error
        except (ValueError, OverflowError) as error:
            raise Unusable(f"{path}.index: is not three whole numbers to a line") from error
        self.index = index[np.argsort(index["f0"])]
        self.keys = np.ascontiguousarray(self.index["f0"])

    def stored(self, offset: int, size: int) -> bytes:
        part = bisect_right(self.starts, offset) - 1
        if not (0 <= part < len(self.parts) and 0 <= size <= self.starts[part + 1] - offset):
            raise Unusable(f"{self.path}: is cut short, or its index belongs to another file")
        with self.parts[part].open("rb", buffering=0) as file:
            file.seek(offset - self.starts[part])
            return file.read(size)

    def span(self, key: int) -> tuple[int, int]:
        place = self.keys.searchsorted(key)
        if place == len(self.keys) or self.keys[place] != key:
            raise Unusable(f"{self.path}: has no entry {key}, which the database's others have")
        _, offset, length = self.index[place].tolist()
        if not 0 < length <= MOST_BYTES:
            raise Unusable(f"{self.path}.index: entry {key} has a length of {length:,}")
        return offset, length

    def __getitem__(self, key: int) -> bytes:
        """Without the null at its end."""
        offset, length = self.span(key)
        if not self.flags & COMPRESSED:
            return self.stored(offset, length - (2 if self.flags & PADDED else 1))
        size = int.from_bytes(self.stored(offset, 4), "little")
        packed = self.stored(offset + 4, size + 1)
        if packed[-1]:  # A short entry is kept as it is.
            return packed[:-1]
        import pyzstd

        try:
            return pyzstd.ZstdDecompressor().decompress(packed[:-1], length - 1)
        except pyzstd.ZstdError as error:
            raise Unusable(f"{self.path}: entry {key} is damaged ({error})") from error
