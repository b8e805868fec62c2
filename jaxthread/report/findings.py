"""What the results amount to: each hit's place on the query, and each domain's templates."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jaxthread.aligners.pairing import LIKELY
from jaxthread.io.identifiers import entry_of
from jaxthread.library.ranking import coverage
from jaxthread.report.colours import LDDT
from jaxthread.values.alignment import Alignment
from jaxthread.values.hit import Hit
from jaxthread.values.model import Model
from jaxthread.values.numbering import runs_of
from jaxthread.values.parts import Residues, covered_domains

MOST_ROWS = 100
SHORTEST_STRETCH = 10
"""The verdict speaks of none that is shorter."""
UNKNOWN_PAE = 15
"""In angstroms. Above it, on average, two domains could lie any way against each other."""
ENTRY_PAGES = {
    "pdb": ("PDB", "https://www.rcsb.org/structure/"),
    "afdb": ("AlphaFold DB", "https://alphafold.ebi.ac.uk/entry/"),
}


def spans(residues: Residues) -> list[range]:
    return runs_of(np.bincount(residues) > 0)


def ranges(residues: Residues) -> str:
    """Counted from 1, with a dash inside each run."""
    dash = "\N{EN DASH}"
    return ", ".join(f"{r.start + 1}" + f"{dash}{r.stop}" * (len(r) > 1) for r in spans(residues))


def stretches(residues: Residues) -> Residues:
    """Those of them that lie in long runs."""
    return np.array([i for run in spans(residues) if len(run) >= SHORTEST_STRETCH for i in run])


def tm_within(alignment: Alignment, residues: Residues) -> float:
    """The expected TM-score, shared among the pairs by confidence, over these residues alone."""
    inside = alignment.confidence[np.isin(alignment.pairs[:, 0], residues)].sum()
    share = inside / max(alignment.confidence.sum(), 1e-9)
    return min(1.0, float(alignment.expected_tm * share * len(alignment.query) / len(residues)))


@dataclass(frozen=True, eq=False)
class Row:
    """An alignment as a page lists it."""

    number: int
    alignment: Alignment
    hit: Hit | None
    query_domains: Sequence[Residues]
    offered: bool = False
    """Whether the model's builder was given it, as it is the first hit however unlikely."""

    @property
    def name(self) -> str:
        return self.alignment.template.name

    @property
    def is_likely(self) -> bool:
        return self.alignment.probability >= LIKELY

    @cached_property
    def domains(self) -> tuple[int, ...]:
        return covered_domains(self.alignment, self.query_domains)

    @property
    def is_template(self) -> bool:
        return self.offered and self.is_likely and bool(self.domains)

    @cached_property
    def expected_tm(self) -> float:
        """Over its own domains, or the whole query if it has none."""
        if not self.domains:
            return self.alignment.expected_tm
        own = np.concatenate([self.query_domains[number] for number in self.domains])
        return tm_within(self.alignment, own)

    @property
    def entry(self) -> tuple[str, str] | None:
        """The label and address of the public entry that its name stands for."""
        if not (found := entry_of(self.name)):
            return None
        archive, address = ENTRY_PAGES[found.archive]
        return f"{archive} entry {found.entry.upper()}", address + found.entry.upper()


def rows_of(hits: Sequence[Hit], model: Model | None = None) -> list[Row]:
    """The first hits, and all the model's alignments, which may be no search's."""
    offered = model.alignments if model else ()
    listed: dict[Alignment, Hit | None] = {hit.alignment: hit for hit in hits}
    listed |= {one: None for one in offered if one not in listed}
    domains = [domain.residues for domain in model.domains] if model else None
    return [
        Row(number, one, hit, (one.domains or ()) if domains is None else domains, one in offered)
        for number, (one, hit) in enumerate(listed.items(), 1)
        if number <= MOST_ROWS or one in offered
    ]


class Part(NamedTuple):
    """One of the model's domains."""

    residues: Residues
    lddt: float
    pieces: list[Row]
    """Of its best template, if it has one. A circular permutant's has two."""
    others: list[str]
    """The names of its further templates."""
    bare: Residues
    """Its stretches that no template spans."""
    doubtful: Residues
    """Its stretches in the lowest band of predicted lDDT, which a good mean would hide."""

    @property
    def expected_tm(self) -> float:
        return min(1.0, sum(tm_within(row.alignment, self.residues) for row in self.pieces))


class Findings:
    def __init__(self, hits: Sequence[Hit], model: Model) -> None:
        self.model, self.query, self.hits = model, model.alignments[0].query, hits
        self.rows = rows_of(hits, model)
        self.templates = [row for row in self.rows if row.is_template]
        self.spanned = np.zeros(len(self.query), bool)
        for row in self.templates:
            self.spanned |= coverage(row.alignment)
        self.parts = [self.part(number) for number in range(len(model.domains))]
        self.domain_of = np.zeros(len(self.query), int)
        """Counted from 1, with 0 for none."""
        for number, domain in enumerate(model.domains, 1):
            self.domain_of[domain.residues] = number
        self.loose = np.flatnonzero(self.domain_of == 0)

    def part(self, number: int) -> Part:
        residues = self.model.domains[number].residues
        own = [row for row in self.templates if number in row.domains]
        names = list(dict.fromkeys(row.name for row in own))
        pieces = [row for row in own if row.name == names[0]]
        lddt, bare = self.model.confidence[residues], stretches(residues[~self.spanned[residues]])
        doubtful = stretches(residues[lddt < LDDT[-2].least])
        return Part(residues, float(lddt.mean()), pieces, names[1:], bare, doubtful)

    @property
    def covered(self) -> float:
        """The share of the query that the model's templates span."""
        return float(self.spanned.mean())

    @cached_property
    def unplaced(self) -> dict[int, list[int]]:
        """For each domain, from 1, the later ones whose place against it is unknown."""
        if (pae := self.model.pae) is None:
            return {}
        unknown: dict[int, list[int]] = {}
        for first, second in zip(*np.triu_indices(len(self.parts), 1), strict=True):
            block = np.ix_(self.parts[first].residues, self.parts[second].residues)
            if (pae[block].mean() + pae.T[block].mean()) / 2 > UNKNOWN_PAE:
                unknown.setdefault(int(first) + 1, []).append(int(second) + 1)
        return unknown

    def summary(self) -> dict[str, object]:
        """This query's figures in a run's table. A hit that is no template is not named."""
        figures: dict[str, object] = {
            "domains": len(self.parts),
            "domains_with_template": sum(bool(part.pieces) for part in self.parts),
            "coverage": round(self.covered, 3),
            "predicted_lddt": round(float(self.model.confidence.mean()), 3),
        }
        for best in self.templates[:1]:
            figures |= {
                "template": best.name,
                "probability": round(best.alignment.probability, 4),
                "domain_tm": round(best.expected_tm, 3),
                "identity": round(best.alignment.identity, 3),
                "description": best.alignment.template.description,
            }
        return figures
