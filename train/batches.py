"""Padded batches of aligned pairs, in a few fixed shapes."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxthread.features.geometry import geometry
from jaxthread.features.inputs import TemplateInputs, stack, template_inputs
from jaxthread.runtime.padding import bucket, pad
from jaxthread.values.proteins import Template
from train.dataset import Dataset, Domain
from train.splits import fold
from train.tables import Pair

T = TypeVar("T")
QueryReader = Callable[[Template, int, np.random.Generator | None], Any]

SIZES = (96, 128, 160, 208, 256, 320, 400, 512)
FEWEST_ITEMS = 50
"""A size with fewer examples than this is not worth compiling: they join the next size up."""
KEPT_SHAPES = 10_000
OWN_STRUCTURE = 0.02
"""The share of examples in which a protein meets itself, to keep the easiest cases exact."""
WITHOUT_PROFILE = 0.5
WITHOUT_TEMPLATE_LANGUAGE = 0.1


class Labels(NamedTuple):
    """Classes counted from 1, with 0 where unknown."""

    secondary_structure: Int[Any, "*batch residue"]
    burial: Int[Any, "*batch residue"]


class Example(NamedTuple):
    query: Any
    template: TemplateInputs
    matches: Bool[Any, "*batch query template"]
    query_atoms: Float[Any, "*batch query 2 3"]
    labels: tuple[Labels, Labels]
    fold: Int[Any, "*batch"]


def labels_of(domain: Domain, size: int) -> Labels:
    classes = (
        np.array(list(text), np.int32) + 1 for text in (domain.secondary_structure, domain.burial)
    )
    return Labels(*(pad(values, size) for values in classes))


def longer_side(pair: Pair) -> int:
    return max(pair.lengths())


def size_for(length: int) -> int:
    return next((size for size in SIZES if size >= length), bucket(length))


def by_size(items: Sequence[T], length: Callable[[T], int]) -> dict[int, list[T]]:
    groups: dict[int, list[T]] = defaultdict(list)
    for item in items:
        groups[size_for(length(item))].append(item)
    for size, larger in pairwise(sorted(groups)):
        if len(groups[size]) < FEWEST_ITEMS:
            groups[larger] += groups.pop(size)
    # A group is padded no further than its longest member needs.
    return {-(-max(map(length, groups[size])) // 16) * 16: groups[size] for size in sorted(groups)}


def maybe_without_profile(protein: Template, rng: np.random.Generator | None = None) -> Template:
    """Without `rng`, always without."""
    return protein if rng and rng.random() > WITHOUT_PROFILE else replace(protein, profile=None)


class Batches:
    def __init__(self, data: Dataset, query: QueryReader) -> None:
        self.data, self.query = data, query
        self.shape = lru_cache(KEPT_SHAPES)(
            lambda name: geometry(data.domains[name].protein.alpha_carbons)
        )
        folds = sorted({fold(domain.sccs) for domain in data.domains.values()})
        self.fold_numbers = {label: number for number, label in enumerate(folds)}

    def example(self, pair: Pair, size: int, rng: np.random.Generator | None = None) -> Example:
        """With `rng`, optional evidence is dropped at random; without, only the profiles are."""
        domains = [self.data.domains[name] for name in pair[:2]]
        query, template = (maybe_without_profile(domain.protein, rng) for domain in domains)
        inputs = template_inputs(
            template, self.data.store[template.sequence], size, self.shape(pair.template)
        )
        if rng and rng.random() < WITHOUT_TEMPLATE_LANGUAGE:
            inputs = inputs._replace(evidence=inputs.evidence._replace(has_hidden=np.float32(0)))
        matches = np.zeros((size, size), bool)
        matches[*pair.matches().T] = True
        return Example(
            self.query(query, size, rng),
            inputs,
            matches,
            pad(self.shape(pair.query).atoms, size),
            (labels_of(domains[0], size), labels_of(domains[1], size)),
            np.int32(self.fold_numbers[fold(domains[0].sccs)]),
        )

    def load(self, pairs: Sequence[Pair], size: int, rng: np.random.Generator) -> Example:
        """For training: each pair either way round."""
        pairs = [pair.swapped() if rng.random() < 0.5 else pair for pair in pairs]
        pairs = [pair.with_itself() if rng.random() < OWN_STRUCTURE else pair for pair in pairs]
        return stack([self.example(pair, size, rng) for pair in pairs])

    def each(
        self, pairs: Sequence[Pair], count: Callable[[int], int]
    ) -> Iterator[tuple[Example, int]]:
        """For validation: full batches, and how many of each one's pairs are not repeats."""
        shuffled = [pairs[i] for i in np.random.default_rng(0).permutation(len(pairs))]
        for size, members in by_size(shuffled, longer_side).items():
            for start in range(0, len(members), count(size)):
                examples = [self.example(pair, size) for pair in members[start:][: count(size)]]
                yield stack((examples * count(size))[: count(size)]), len(examples)
