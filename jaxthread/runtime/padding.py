"""Length buckets, so that a new protein rarely compiles anything."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

Key = TypeVar("Key", bound=Hashable)

SIZES = (96, 160, 256, 400, 640, 1024, 1536, 2048, 3072, 4000)
"""Few, since compiling a network for one shape costs as much as aligning 100 pairs."""
FINE_SIZES = (*range(32, 256, 16), *range(256, 512, 32), *range(512, 1025, 64))
"""For the language model's tokens. It compiles only one block, and costs more for each residue."""


def padded_size(length: int, sizes: Sequence[int] = SIZES) -> int:
    return next(size for size in sizes if size >= length)


def pad(array: np.ndarray, size: int, axes: int = 1) -> np.ndarray:
    """Append zeros so that each of the first `axes` axes has `size` entries."""
    padded = np.zeros((size,) * axes + array.shape[axes:], array.dtype)
    padded[tuple(slice(n) for n in array.shape[:axes])] = array
    return padded


def batches(
    keys: Sequence[Key], batch_size: Callable[[Key], int]
) -> Iterable[tuple[Key, list[int]]]:
    """Group the positions of equal keys into batches.

    A batch is full or holds one item, so each key costs two compilations at most and no work is
    spent on filler.
    """
    groups: dict[Key, list[int]] = defaultdict(list)
    for position, key in enumerate(keys):
        groups[key].append(position)
    for key, positions in groups.items():
        size = max(1, batch_size(key))
        full = len(positions) - len(positions) % size
        yield from ((key, positions[start : start + size]) for start in range(0, full, size))
        yield from ((key, [position]) for position in positions[full:])


def batches_by_length(sizes: Sequence[int], residues: int) -> Iterator[tuple[int, list[int]]]:
    """As `batches`, of about `residues` each, from the longest down.

    Slightly shorter items fill a batch up, so among many items a size costs one compilation.
    """
    waiting = sorted(range(len(sizes)), key=lambda i: -sizes[i])
    while waiting:
        size = sizes[waiting[0]]
        count = max(1, residues // size)
        if count > len(waiting) or sizes[waiting[count - 1]] < 2 * size / 3:
            count = 1
        yield size, waiting[:count]
        del waiting[:count]
