"""Padded batches of aligned pairs, in a few fixed shapes."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
from jaxtyping import Array, Bool, Int

from jaxthread.features.inputs import StructureArrays, stack
from jaxthread.runtime.padding import padded_size
from jaxthread.values.errors import InputError
from train.features import Features, Query
from train.packing import Packed
from train.samples import Sample, Samples, Truth
from train.tables import Pair

T = TypeVar("T")

LONGEST = 1024
SHORTEST = 32
FEWEST_ITEMS = 50
"""A size with fewer examples than this is not worth compiling: they join the next size up."""
OWN_STRUCTURE = 0.02
"""The share of examples in which a protein meets itself, to keep the easiest cases exact."""
DRAWS = 4
"""A query with n partners has this many times the root of n examples in an epoch."""
FEWEST_MATCHES = 10
VALIDATION_LENGTH = 256


class Item(NamedTuple):
    pair: Pair
    room: int
    decoy: bool = False
    """Whether the query is scrambled."""


class Example(NamedTuple):
    query: Query
    template: StructureArrays
    partners: Int[Any, "*batch query"]
    """The reference's template residue for each of the query's, or -1."""
    truths: tuple[Truth, Truth]
    stored_template: Packed | None = None

    def matches(self) -> Bool[Array, "*batch query template"]:
        found: Array = self.partners[..., None] == np.arange(self.template.mask.shape[-1])
        return found

    def related(self) -> Bool[Array, "*batch"]:
        found: Array = (self.partners >= 0).any(-1)
        return found


def longer_side(pair: Pair) -> int:
    return max(pair.lengths())


def rounded_up(length: int) -> int:
    return -(-length // 16) * 16


def by_size(items: Sequence[T], length: Callable[[T], int]) -> dict[int, list[T]]:
    groups: dict[int, list[T]] = defaultdict(list)
    for item in items:
        groups[padded_size(length(item))].append(item)
    for size, larger in pairwise(sorted(groups)):
        if len(groups[size]) < max(FEWEST_ITEMS, len(items) / 10):
            groups[larger] += groups.pop(size)
    # A group is padded no further than its longest member needs.
    return {rounded_up(max(map(length, groups[size]))): groups[size] for size in sorted(groups)}


def in_full_batches(examples: Sequence[T], count: int) -> Iterator[tuple[T, int]]:
    """Each batch, and how many of its examples are not repeats."""
    for start in range(0, len(examples), count):
        some = list(examples[start : start + count])
        yield stack((some * count)[:count]), len(some)


def evened_out(pairs: Sequence[Pair], rng: np.random.Generator) -> list[Pair]:
    """Each way round, and drawn so that large families do not crowd out small ones."""
    by_query = defaultdict(list)
    for pair in (*pairs, *map(Pair.swapped, pairs)):
        by_query[pair.query].append(pair)
    return [
        own[i]
        for own in by_query.values()
        for i in np.resize(rng.permutation(len(own)), round(DRAWS * len(own) ** 0.5))
    ]


class Batches:
    def __init__(
        self,
        samples: Samples,
        features: Features,
        decoys: float = 0,
        templates: Features | None = None,
    ) -> None:
        """`decoys` is their share of the examples. `templates` gives theirs features too."""
        self.stored_templates = templates if templates and templates.on_disk else None
        self.samples, self.features, data = samples, features, samples.data
        if not data.pairs["train"]:
            raise InputError("the data has no training pairs")
        rng = np.random.default_rng(0)
        pairs = evened_out(data.pairs["train"], rng)
        names = [name for name, domain in data.domains.items() if domain.part == "train"]
        for i in rng.choice(len(names), round(OWN_STRUCTURE * len(pairs))):
            pairs.append(Pair.of_itself(names[i], len(data.domains[names[i]].protein)))
        scrambled = set(rng.choice(names, round(decoys * len(names))).tolist())
        self.items = [self.item(pair, rng) for pair in pairs]
        self.items += [
            self.item(pair, rng, decoy=True) for pair in pairs if pair.query in scrambled
        ]

        lengths = {pair: max(map(samples.length, pair[:2])) for pair in data.pairs["val"]}
        most = min(samples.max_length, VALIDATION_LENGTH)
        self.validation = [pair for pair, length in lengths.items() if length <= most]
        self.validation_size = rounded_up(max(map(lengths.__getitem__, self.validation), default=0))
        queries = dict.fromkeys((item.pair.query, item.decoy) for item in self.items)
        features.prepare(samples.fixed_query(*query) for query in queries)
        features.prepare(samples.plain(pair.query) for pair in self.validation)
        if self.stored_templates:
            used = {pair.template for pair in (*pairs, *self.validation)}
            self.stored_templates.prepare(map(samples.fixed_template, used))

    def item(self, pair: Pair, rng: np.random.Generator, decoy: bool = False) -> Item:
        template = min(self.samples.length(pair.template), self.samples.max_length)
        return Item(pair, max(self.samples.room(pair.query, rng, decoy), template), decoy)

    def example(self, query: Sample, template: Sample, matches: np.ndarray, size: int) -> Example:
        """`matches` are between the two proteins' own residues, some of which may be cut off."""
        places = []
        for sample, wanted in zip((query, template), matches.T, strict=True):
            sources = sample.table["source"]
            place = np.full(max(sources.max(), wanted.max(initial=0)) + 2, -1)
            place[sources] = np.arange(len(sources))
            places.append(place[wanted])
        kept = (places[0] >= 0) & (places[1] >= 0)
        partners = np.full(size, -1, np.int32)
        if kept.sum() >= min(FEWEST_MATCHES, len(kept)):
            partners[places[0][kept]] = places[1][kept]
        truths = self.samples.truth(query, size), self.samples.truth(template, size)
        stored = (
            self.stored_templates.load(template, size).stored if self.stored_templates else None
        )
        sides = self.features.load(query, size), template.as_template(size)
        return Example(*sides, partners, truths, stored)

    def varied(self, item: Item, size: int, rng: np.random.Generator) -> Any:
        pair, samples, matches = item.pair, self.samples, item.pair.matches()
        middle = matches[int(rng.uniform(0.3, 0.7) * len(matches))] if len(matches) else [None] * 2
        avoided = samples.data.domains[pair.template].folds
        query = samples.query(pair.query, size, rng, item.decoy, middle=middle[0], avoided=avoided)
        if self.stored_templates:
            template = samples.with_profile(
                samples.fixed_template(pair.template), pair.template, rng
            )
        else:
            template = samples.template(
                pair.template, size, rng, middle=middle[1], avoided=query.folds
            )
        return self.example(query, template, matches, size)

    def load(self, items: Sequence[Item], size: int, rng: np.random.Generator) -> Example:
        return stack([self.varied(item, size, rng) for item in items])

    def plain(self, pair: Pair, size: int) -> Any:
        query, template = self.samples.plain(pair.query), self.samples.resolved(pair.template)
        return self.example(query, template, pair.matches(), size)

    def for_validation(self, count: Callable[[int], int]) -> Iterator[tuple[Example, int]]:
        """Of one size, so that it compiles once, and with neither variation nor profiles."""
        order = np.random.default_rng(0).permutation(len(self.validation))
        examples = [self.plain(self.validation[i], self.validation_size) for i in order]
        return in_full_batches(examples, count(self.validation_size or 1))
