"""Padded batches of aligned pairs, in a few fixed shapes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxthread.features.geometry import geometry
from jaxthread.features.inputs import (
    QueryInputs,
    TemplateInputs,
    query_inputs,
    stack,
    template_inputs,
)
from jaxthread.padding import pad
from train.dataset import Dataset, Domain
from train.splits import fold
from train.tables import Pair

SIZES = (96, 128, 160, 208, 288, 384, 512)
RESIDUES_PER_BATCH = 1056
FEWEST_PAIRS = 50
"""A size with fewer pairs than this is not worth compiling: they join the next size up."""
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
    query: QueryInputs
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


def by_size(pairs: Sequence[Pair]) -> dict[int, list[Pair]]:
    groups: dict[int, list[Pair]] = defaultdict(list)
    for pair in pairs:
        groups[SIZES[np.searchsorted(SIZES, max(pair.lengths()))]].append(pair)
    for size, larger in pairwise(sorted(groups)):
        if len(groups[size]) < FEWEST_PAIRS:
            groups[larger] += groups.pop(size)
    return dict(sorted(groups.items()))


def batch_size(size: int) -> int:
    return max(2, RESIDUES_PER_BATCH // size)


class Batches:
    def __init__(self, data: Dataset, pairs: Sequence[Pair]) -> None:
        self.data, self.groups = data, by_size(pairs)
        self.shape = lru_cache(KEPT_SHAPES)(
            lambda name: geometry(data.domains[name].protein.alpha_carbons)
        )
        folds = sorted({fold(domain.sccs) for domain in data.domains.values()})
        self.fold_numbers = {label: number for number, label in enumerate(folds)}

    def example(self, pair: Pair, size: int, rng: np.random.Generator | None = None) -> Example:
        """With `rng`, optional evidence is dropped at random; without, only the profiles are."""
        domains = [self.data.domains[name] for name in pair[:2]]
        query, template = (
            d.protein
            if rng and rng.random() > WITHOUT_PROFILE
            else replace(d.protein, profile=None)
            for d in domains
        )
        inputs = template_inputs(
            template, self.data.store[template.sequence], size, self.shape(pair.template)
        )
        if rng and rng.random() < WITHOUT_TEMPLATE_LANGUAGE:
            inputs = inputs._replace(evidence=inputs.evidence._replace(has_hidden=np.float32(0)))
        matches = np.zeros((size, size), bool)
        matches[tuple(pair.matches().T)] = True
        return Example(
            query_inputs(query, self.data.store[query.sequence], size),
            inputs,
            matches,
            pad(self.shape(pair.query).atoms, size),
            (labels_of(domains[0], size), labels_of(domains[1], size)),
            np.int32(self.fold_numbers[fold(domains[0].sccs)]),
        )

    def draw(self, rng: np.random.Generator) -> Example:
        """Every pair is equally likely, either way round. Neighbours tend to share a SCOP class."""
        steps = np.array([len(pairs) / batch_size(size) for size, pairs in self.groups.items()])
        size = int(rng.choice(list(self.groups), p=steps / steps.sum()))
        pairs = [
            self.groups[size][i]
            for i in rng.integers(len(self.groups[size]), size=batch_size(size))
        ]
        pairs = [pair.swapped() if rng.random() < 0.5 else pair for pair in pairs]
        pairs = [pair.with_itself() if rng.random() < OWN_STRUCTURE else pair for pair in pairs]
        pairs.sort(key=lambda pair: self.data.domains[pair.query].sccs[0])
        turn = int(rng.integers(len(pairs)))
        return stack([self.example(pair, size, rng) for pair in pairs[turn:] + pairs[:turn]])
