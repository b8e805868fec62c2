"""The held-out queries and templates that calibration tries the networks on."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Int

from jaxthread.values.proteins import Protein
from train.batches import longer_side
from train.dataset import Dataset, Domain, TooLittleDataError
from train.references import TM_EDGES
from train.residues import sequence_of, table_of, unresolved
from train.samples import FIRST_TAGS, LAST_TAGS, linker, scrambled
from train.sensitivity import FAMILY, FOLD, SELF, SUPERFAMILY, relations
from train.splits import superfamily
from train.tables import Pair

Kind = Literal["ranked", "paired", "plain", "chain", "joined", "decoy"]
"""The first three are plain domains. A `ranked` one has its whole shortlist aligned, and a
`paired` one is aligned to its partners and not searched."""

QUERIES: dict[Kind, int] = {
    "ranked": 48,
    "paired": 64,
    "plain": 36,
    "chain": 22,
    "joined": 18,
    "decoy": 28,
}
FEWEST_PAIRS = 50
PARTNERS = 5
OWN_STRUCTURE = 0.15
"""The share of the queries with partners that also meet themselves."""
LABELLED = 0.75
"""A chain whose known domains explain less of its length may hold any fold, and is not used."""
NOT_REMOTE = 0.25
"""The weight of the other pairs, beside the remote pairs of plain domains."""


class Trial(NamedTuple):
    kind: Kind
    name: str
    """Of the domain or chain that it was made from."""
    query: Protein
    sources: Int[np.ndarray, " query"]
    """Each residue's index in that structure, or -1."""
    folds: set[str]
    pairs: list[Pair]
    """Its references. Only a `holdout` protein has any."""

    def in_structure(self, pairs: Int[np.ndarray, "pair 2"]) -> Int[np.ndarray, "pair 2"]:
        return np.column_stack([self.sources[pairs[:, 0]], pairs[:, 1]])


def tm_bins(pairs: Iterable[Pair]) -> np.ndarray:
    return np.digitize([pair.tm for pair in pairs], TM_EDGES[1:-1], right=True)


class Trials:
    """The same for any weights. `effort` scales the number of queries."""

    def __init__(self, data: Dataset, max_length: int, effort: float) -> None:
        self.data, self.max_length, self.rng = data, max_length, np.random.default_rng(0)
        self.domains = {
            name: domain
            for name, domain in data.domains.items()
            if domain.part in ("holdout", "val")
            and len(domain.full or domain.protein) <= max_length
            and (not domain.cluster or self.is_labelled(domain))
        }
        self.templates = [replace(d.protein, profile=None) for d in self.domains.values()]
        self.numbers = {name: number for number, name in enumerate(self.domains)}
        self.labels = np.array(
            [[*d.sccs.split("."), "", "", ""][:4] for d in self.domains.values()]
        )
        self.is_chain = np.array([bool(d.cluster) for d in self.domains.values()], bool)

        self.partners: dict[str, list[Pair]] = defaultdict(list)
        pairs = [
            pair
            for pair in data.pairs["holdout"]
            if longer_side(pair) <= max_length and self.domains.keys() >= {*pair[:2]}
        ]
        for pair in (*pairs, *map(Pair.swapped, pairs)):
            if self.domains[pair.query].cluster or not self.domains[pair.template].cluster:
                self.partners[pair.query].append(pair)
        folds = {fold for name in self.partners for fold in self.domains[name].folds}
        if len(pairs) < FEWEST_PAIRS or len(folds) < 2:
            raise TooLittleDataError(
                f"calibration needs {FEWEST_PAIRS} held-out pairs, from two folds or more"
            )
        self.all = self.chosen({k: max(1, round(effort * count)) for k, count in QUERIES.items()})

    @cached_property
    def usual_lengths(self) -> dict[str, float]:
        lengths = defaultdict(list)
        for domain in self.data.domains.values():
            if not domain.cluster and domain.part != "test":
                lengths[superfamily(domain.sccs)].append(len(domain.protein))
        return {label: float(np.median(each)) for label, each in lengths.items()}

    def is_labelled(self, chain: Domain) -> bool:
        explained = sum(self.usual_lengths.get(superfamily(s), 0) for s in chain.sccs.split())
        return explained >= LABELLED * len(chain.protein)

    def relations(self, name: str) -> np.ndarray:
        """Of each template to a plain domain. Chains, which may hold it, count as itself."""
        return np.where(self.is_chain, SELF, relations(self.labels, self.numbers[name]))

    def shares_fold(self, trial: Trial) -> np.ndarray:
        return np.array([not trial.folds.isdisjoint(d.folds) for d in self.domains.values()])

    def in_turn(self, names: Iterable[str]) -> list[str]:
        """In a random order in which large superfamilies do not crowd out small ones."""
        labels = {name: superfamily(self.domains[name].sccs) for name in names}
        sizes = Counter(labels.values())
        return sorted(labels, key=lambda name: self.rng.exponential(sizes[labels[name]] ** 0.5))

    def chosen(self, counts: dict[Kind, int]) -> list[Trial]:
        plain = self.in_turn(name for name, d in self.domains.items() if not d.cluster)
        levels = {
            n: len({FAMILY, SUPERFAMILY, FOLD} & {*self.relations(n).tolist()}) for n in plain
        }
        ranked = sorted(plain, key=lambda name: -levels[name])[: counts["ranked"]]
        paired = [name for name in plain if name in self.partners and name not in ranked]
        chains = self.in_turn(name for name, d in self.domains.items() if d.cluster)
        names: dict[Kind, list[str]] = {
            "ranked": ranked,
            "plain": paired,
            "paired": paired[counts["plain"] :],
            "chain": sorted(chains, key=lambda name: not self.domains[name].full),
            "joined": [
                n for n in paired[::-1] if 2 * len(self.domains[n].protein) < self.max_length
            ],
            "decoy": plain[::-1],
        }
        return [self.trial(kind, name) for kind in names for name in names[kind][: counts[kind]]]

    def trial(self, kind: Kind, name: str) -> Trial:
        domain, rng = self.domains[name], self.rng
        table, folds, known = table_of(domain), domain.folds, self.partners.get(name, [])
        pairs = [known[i] for i in rng.permutation(len(known))[:PARTNERS]]
        if pairs and rng.random() < OWN_STRUCTURE:
            pairs.append(Pair.of_itself(name, len(domain.protein)))
        if kind == "joined":
            table, folds = self.in_context(table, folds)
        if kind == "decoy":
            table["letter"], table["source"] = scrambled(table["letter"], rng), -1
            folds, pairs = set(), []
        query = Protein(name=name, sequence=sequence_of(table))
        return Trial(kind, name, query, table["source"], folds, pairs)

    def in_context(self, table: np.ndarray, folds: set[str]) -> tuple[np.ndarray, set[str]]:
        """With tags and, if one fits, a linker and a held-out domain of another fold."""
        rng = self.rng
        first, last = (unresolved(str(rng.choice(tags))) for tags in (FIRST_TAGS, LAST_TAGS))
        pieces = [table, unresolved(linker(rng))]
        room = self.max_length - sum(map(len, [first, *pieces, last]))
        fitting = [
            domain
            for domain in self.domains.values()
            if not domain.cluster and len(domain.protein) <= room and not domain.folds & folds
        ]
        if fitting:
            other = fitting[rng.integers(len(fitting))]
            pieces, folds = [*pieces, unresolved(other.protein.sequence)], folds | other.folds
        return np.concatenate([first, *pieces[:: rng.choice([1, -1])], last]), folds

    def is_remote(self, trial: Trial, pair: Pair) -> bool:
        return trial.kind not in ("chain", "joined") and pair.query != pair.template

    @cached_property
    def bin_weights(self) -> np.ndarray:
        """What gives the remote pairs the TM-scores of those in `val`."""
        ours = [pair for t in self.all for pair in t.pairs if self.is_remote(t, pair)]
        domains = self.data.domains
        theirs = [p for p in self.data.pairs["val"] if not any(domains[n].cluster for n in p[:2])]
        have, wanted = (np.bincount(tm_bins(p), minlength=4) + 5 for p in (ours, theirs or ours))
        return np.clip(wanted / wanted.sum() / (have / have.sum()), 1 / 3, 3)

    def weight(self, trial: Trial, pair: Pair) -> float:
        if not self.is_remote(trial, pair):
            return NOT_REMOTE
        return float(self.bin_weights[tm_bins([pair])[0]])
