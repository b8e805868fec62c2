"""Proteins as users bring them: with unresolved parts, tags, linkers and further domains."""

import zlib
from bisect import bisect_right
from collections.abc import Set
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxthread.features.inputs import SequenceArrays, StructureArrays
from jaxthread.features.profile import is_deep
from jaxthread.features.residues import LETTERS
from jaxthread.runtime.padding import pad
from train.dataset import Dataset
from train.residues import joined, mutate, table_of, unresolved

FIRST_TAGS = (
    *("MGSSHHHHHHSSGLVPRGSH", "MHHHHHHSSGVDLGTENLYFQS", "MGSDKIHHHHHHENLYFQG", "MAHHHHHH"),
    *("MASWSHPQFEKGA", "MDYKDDDDKGS", "GPLGS", "GSHM", "SNA", "M"),
)
LAST_TAGS = ("LEHHHHHH", "HHHHHH", "GSHHHHHH", "AAALEHHHHHH", "SAWSHPQFEK", "ENLYFQ", "DYKDDDDK")
LINKERS = ("GGGGS", "GGS", "EAAAK", "GSAGSAAGSGEF", "AP", "GS")
DISORDERED = np.array(list("SSSSSEEEEEPPPPGGGGAAAAKKKKDDDDTTTQQQRRRNNLLLVVIMHFY"))
"""About the composition of disordered regions."""
MOST_FOLDS = 8
WITH_TAG = 0.2
"""At each end."""
WITH_MORE_ROOM = 0.08
"""The share of proteins that are put with longer ones, and so are joined to other domains."""
WITH_MUTATIONS = 0.6
MOST_MUTATIONS = 0.22
"""A network knows its training proteins too well. Mutations make them as doubtful as new ones."""
WITHOUT_PROFILE = 0.5


class Truth(NamedTuple):
    """What is known of each residue of a sample, padded."""

    carbons: Float[Any, "*batch residue 2 3"]
    placed: Bool[Any, "*batch residue"]
    """Whether it has coordinates. Those of a disordered residue are invented."""
    disordered: Bool[Any, "*batch residue"]
    torsions: Float[Any, "*batch residue 2"]
    secondary_structure: Int[Any, "*batch residue"]
    burial: Int[Any, "*batch residue"]
    folds: Int[Any, "*batch fold"]
    """Of its domains, counted from 1, and then zeros."""


class Sample(NamedTuple):
    table: np.ndarray
    folds: Set[str]
    profile: Float[np.ndarray, "source 2 20"] | None = None
    companions: tuple[str, ...] = ()
    """The domains that were joined to it."""

    def arrays(self, size: int) -> SequenceArrays:
        count, sources = len(self.table), self.table["source"]
        residues = np.zeros((size, len(LETTERS)), np.float32)
        residues[np.arange(count), self.table["letter"]] = 1
        profile = np.zeros((size, 2, 20), np.float32)
        if self.profile is not None:
            profile[np.flatnonzero(sources >= 0)] = self.profile[sources[sources >= 0]]
        return SequenceArrays(residues, profile, (np.arange(size) < count).astype(np.float32))

    def as_template(self, size: int) -> StructureArrays:
        arrays, trace = self.arrays(size), pad(self.table["carbons"][:, 0], size)
        return StructureArrays(**vars(arrays), alpha_carbons=trace, trusted=arrays.mask)


def linker(rng: np.random.Generator) -> str:
    if rng.random() < 0.4:
        return LINKERS[rng.integers(len(LINKERS))] * int(rng.integers(1, 4))
    return "".join(rng.choice(DISORDERED, int(rng.exponential(25))))


def scrambled(letters: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shuffled, or now and then a repeat of a few of them."""
    letters = rng.permutation(letters)
    if rng.random() >= 0.3:
        return letters
    return np.resize(rng.choice(letters[: rng.integers(1, 6)], rng.integers(2, 60)), len(letters))


def cropped(table: np.ndarray, size: int, middle: float) -> np.ndarray:
    start = int(np.clip(middle - size / 2, 0, max(0, len(table) - size)))
    return table[start : start + size]


class Samples:
    """With `fixed`, a protein always gives the same query, so that its features can be stored."""

    def __init__(self, data: Dataset, max_length: int, fixed: bool) -> None:
        self.data, self.max_length, self.fixed = data, max_length, fixed
        self.table, self.profile = cache(self._table), cache(self._profile)
        self.fixed_query, self.fixed_template = (
            cache(self._fixed_query),
            cache(self._fixed_template),
        )
        every = data.domains.items()
        self.companions = sorted(
            (len(d.protein), name) for name, d in every if d.part == "train" and not d.cluster
        )
        folds = sorted({fold for domain in data.domains.values() for fold in domain.folds})
        self.fold_numbers = {fold: number for number, fold in enumerate(folds, 1)}

    def _table(self, name: str) -> np.ndarray:
        return table_of(self.data.domains[name])

    def _profile(self, name: str) -> np.ndarray | None:
        profile = self.data.domains[name].protein.profile
        return np.stack(list(vars(profile).values()), 1) if profile and is_deep(profile) else None

    def _fixed_query(self, name: str, decoy: bool) -> Sample:
        rng = np.random.default_rng(zlib.crc32(name.encode()))
        return self.varied(name, self.planned(name, rng), rng, decoy=decoy)

    def _fixed_template(self, name: str) -> Sample:
        sample = self.resolved(name)
        return sample._replace(table=cropped(sample.table, self.max_length, len(sample.table) / 2))

    def length(self, name: str) -> int:
        domain = self.data.domains[name]
        return len(domain.full or domain.protein)

    def planned(self, name: str, rng: np.random.Generator) -> int:
        more = int(rng.integers(80, 300)) if rng.random() < WITH_MORE_ROOM else 0
        return min(self.max_length, self.length(name) + more)

    def room(self, name: str, rng: np.random.Generator, decoy: bool = False) -> int:
        """The least size to ask `query` for."""
        return len(self.fixed_query(name, decoy).table) if self.fixed else self.planned(name, rng)

    def plain(self, name: str) -> Sample:
        return Sample(self.table(name), self.data.domains[name].folds)

    def resolved(self, name: str) -> Sample:
        table, folds = self.plain(name)[:2]
        return Sample(table[~table["disordered"]], folds)

    def varied(
        self,
        name: str,
        size: int,
        rng: np.random.Generator,
        middle: int | None = None,
        avoided: Set[str] = frozenset(),
        decoy: bool = False,
        joining: float = 1,
    ) -> Sample:
        """Of at most `size` residues: cut about the resolved residue `middle`, or else added to.

        No added domain has its fold or one in `avoided`. A `decoy` is no protein at all.
        """
        table, folds = self.plain(name)[:2]
        if len(table) > size:
            resolved = np.flatnonzero(table["source"] >= 0)
            table = cropped(
                table, size, rng.choice(resolved) if middle is None else resolved[middle]
            )
        first, last = np.flatnonzero(~table["disordered"])[[0, -1]]
        pieces = [table[:first], table[first : last + 1], table[last + 1 :]]
        room, companions = size - len(table), []
        while rng.random() < joining * min(0.9, room / 200):
            between = unresolved(linker(rng))
            if not (fitting := bisect_right(self.companions, (room - len(between), ""))):
                break
            _, companion = self.companions[rng.integers(fitting)]
            other, own_folds = self.plain(companion)[:2]
            if own_folds & (folds | avoided):
                break
            companions.append(companion)
            other = other.copy()
            other["source"] = -1
            pieces = [other, between, *pieces] if rng.random() < 0.5 else [*pieces, between, other]
            folds, room = folds | own_folds, room - len(between) - len(other)
        for tags in (FIRST_TAGS, LAST_TAGS):
            if rng.random() < WITH_TAG:
                text = tags[rng.integers(len(tags))] if rng.random() < 0.7 else linker(rng)
                tag = unresolved(text if len(text) <= room else "")
                pieces = [tag, *pieces] if tags is FIRST_TAGS else [*pieces, tag]
                room -= len(tag)
        table = joined(pieces, rng)
        if rng.random() < WITH_MUTATIONS:
            mutate(table, rng.uniform(0, MOST_MUTATIONS), rng)
        if not decoy:
            return Sample(table, folds, companions=tuple(companions))
        table["letter"], table["source"] = scrambled(table["letter"], rng), -1
        return Sample(table, frozenset())

    def with_profile(self, sample: Sample, name: str, rng: np.random.Generator) -> Sample:
        return sample._replace(
            profile=None if rng.random() < WITHOUT_PROFILE else self.profile(name)
        )

    def query(
        self, name: str, size: int, rng: np.random.Generator, decoy: bool = False, **how: Any
    ) -> Sample:
        if self.fixed:
            return self.with_profile(self.fixed_query(name, decoy), name, rng)
        return self.with_profile(self.varied(name, size, rng, decoy=decoy, **how), name, rng)

    def template(self, name: str, size: int, rng: np.random.Generator, **how: Any) -> Sample:
        """Its resolved residues, a little out of place."""
        sample = self.varied(name, size, rng, joining=0.5, **how)
        table = sample.table[~sample.table["disordered"]]
        table["carbons"] += rng.normal(0, max(0, rng.uniform(-0.3, 0.3)), (len(table), 1, 3))
        return self.with_profile(sample._replace(table=table), name, rng)

    def truth(self, sample: Sample, size: int) -> Truth:
        table = pad(sample.table, size)
        placed = np.isfinite(table["carbons"][:, 0, 0]) & (np.arange(size) < len(sample.table))
        table["carbons"][~placed], table["torsions"][len(sample.table) :] = 0, np.nan
        folds = np.array(sorted(map(self.fold_numbers.__getitem__, sample.folds)), np.int32)
        labels = {name: table[name] for name in Truth._fields if name not in ("placed", "folds")}
        return Truth(placed=placed, folds=pad(folds[:MOST_FOLDS], MOST_FOLDS), **labels)


def counted_pairs(truth: Truth) -> Bool[Any, "batch residue residue"]:
    """Those whose distance is known. An invented coil is right only in its overall size."""
    position = np.arange(truth.placed.shape[1])
    real = truth.placed & ~truth.disordered
    far = abs(position - position[:, None]) > 5
    return (real[:, :, None] & real[:, None]) | (
        truth.placed[:, :, None] & truth.placed[:, None] & far
    )
