"""Batches in which a query has several templates, as a search would find them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.spatial.transform import Rotation

from jaxthread.features.inputs import StructureArrays, stack
from jaxthread.nets.restraints import MOST_COUNTED
from train.batches import Batches, Item
from train.features import Query
from train.samples import Sample, Truth
from train.tables import Pair

COUNTS = (0.04, 0.26, 0.14, 0.14, 0.42)
"""The shares of queries with no template, with one, and so on."""
OWN_STRUCTURE = 0.02
WRONG_TEMPLATE = 0.07
SWAPPED = 0.05
"""The share of templates with an end turned outwards, as in a domain swap."""


class Several(NamedTuple):
    query: Query
    truth: Truth
    templates: StructureArrays
    torsions: Float[Any, "*batch template residue 2"]
    given: Bool[Any, "*batch template"]
    """The others only fill their places."""


def swap_an_end(atoms: Float[np.ndarray, "residue atom 3"], rng: np.random.Generator) -> None:
    end = atoms[:: rng.choice([1, -1])][-int(rng.uniform(0.1, 0.4) * len(atoms)) :]
    turn = Rotation.from_rotvec(rng.normal(0, 1, 3)).as_matrix()
    end[:] = (end - end[0, 0]) @ turn + end[0, 0]


class TemplateSets(Batches):
    """A protein with no partner is a query too, and meets only wrong templates."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        data, rng = self.samples.data, np.random.default_rng(0)
        self.partners: dict[str, list[Pair]] = defaultdict(list)
        for pair in (*data.pairs["train"], *map(Pair.swapped, data.pairs["train"])):
            self.partners[pair.query].append(pair)
        self.names = [name for name, domain in data.domains.items() if domain.part == "train"]
        alone = [name for name in self.names if name not in self.partners]
        self.items += [self.item(self.at_random(name, rng), rng) for name in alone * 2]
        self.features.prepare(self.samples.fixed_query(name, False) for name in alone)

    def at_random(self, query: str, rng: np.random.Generator) -> Pair:
        return Pair(query, self.names[rng.integers(len(self.names))], 0, 0, "")

    def several(self, query: Sample, templates: Sequence[Sample], size: int) -> Several:
        filled = [
            *templates,
            *[query._replace(table=np.zeros(3, query.table.dtype))] * MOST_COUNTED,
        ]
        each = [
            (one.as_template(size), self.samples.truth(one, size).torsions)
            for one in filled[:MOST_COUNTED]
        ]
        given = np.arange(MOST_COUNTED) < len(templates)
        sides = self.features.load(query, size), self.samples.truth(query, size)
        return Several(*sides, *stack(each), given)

    def varied(self, item: Item, size: int, rng: np.random.Generator) -> Several:
        name, samples = item.pair.query, self.samples

        def middle(pair: Pair) -> Any:
            matches = pair.matches()
            return matches[len(matches) // 2] if len(matches) else (None, None)

        def some_partners(name: str, most: int) -> list[Pair]:
            own = self.partners.get(name, [])
            return [own[i] for i in rng.permutation(len(own))[:most]]

        query = samples.query(name, size, rng, middle=middle(item.pair)[0])
        pairs = [item.pair, *(p for other in query.companions for p in some_partners(other, 1))]
        pairs = list(dict.fromkeys([*pairs, *some_partners(name, MOST_COUNTED)]))
        templates = []
        for pair in pairs[: rng.choice(len(COUNTS), p=COUNTS)]:
            if (chance := rng.random()) < OWN_STRUCTURE:
                pair = Pair.of_itself(name, len(samples.data.domains[name].protein))
            elif chance > 1 - WRONG_TEMPLATE:
                pair = self.at_random(name, rng)
            room = min(size, samples.length(pair.template) + 20)
            templates.append(samples.template(pair.template, room, rng, middle=middle(pair)[1]))
            if rng.random() < SWAPPED:
                swap_an_end(templates[-1].table["carbons"], rng)
        return self.several(query, templates, size)

    def plain(self, pair: Pair, size: int) -> Several:
        samples = self.samples
        return self.several(samples.plain(pair.query), [samples.resolved(pair.template)], size)
