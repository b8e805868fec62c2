"""Proteins with their encodings, and the memory that keeps the latest."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import jax
from cachetools import LRUCache

from jaxthread.features.inputs import DistanceInputs
from jaxthread.runtime.progress import tracked
from jaxthread.values.proteins import Protein, Template

P = TypeVar("P", bound=Protein)

CACHE_BYTES = 2**29


class Prepared(NamedTuple, Generic[P]):
    protein: P
    encoding: Any
    """What the pair network reads."""
    distances: DistanceInputs | None = None
    """A query's, for the networks that come after the aligner."""
    keys: Any = None
    """The screen's, for each residue of a query."""
    disorder: Any = None
    """For each residue of a query, if the distogram network predicts it."""


EncodedPair = tuple[Prepared[Protein], Prepared[Template]]


def size_in_bytes(arrays: Any) -> int:
    return sum(array.nbytes for array in jax.tree.leaves(arrays))


class Encodings:
    """One aligner's, so all are of the same weights and the same language model."""

    def __init__(self) -> None:
        self.kept: LRUCache[Hashable, Any] = LRUCache(CACHE_BYTES, size_in_bytes)

    def of(
        self, side: str, proteins: Sequence[P], encode: Callable[[list[P]], Iterable[Prepared[P]]]
    ) -> list[Prepared[P]]:
        """`encode` gets each new protein once, and may yield them in any order."""
        keys = [(side, protein.fingerprint) for protein in proteins]
        known = {key: self.kept[key] for key in keys if key in self.kept}
        new = list({k: p for k, p in zip(keys, proteins, strict=True) if k not in known}.values())
        for protein, *arrays in tracked(encode(new), len(new), f"Encoding each {side}"):
            known[key := (side, protein.fingerprint)] = jax.device_get(arrays)
            if size_in_bytes(arrays) <= CACHE_BYTES:
                self.kept[key] = known[key]
        return [Prepared(protein, *known[key]) for protein, key in zip(proteins, keys, strict=True)]
