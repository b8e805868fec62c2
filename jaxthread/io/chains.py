"""Which of a file's amino acids make up which chain, and which are ligands.

A chain's id is not enough: simulation programs give many chains one id or none, and a bound peptide
often has the id of the protein that holds it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, pairwise
from typing import NamedTuple

from jaxthread.features.geometry import LONGEST_STEP
from jaxthread.io.residues import Entry, Residue, amino_acids, parent_letter

LONGEST_LIGAND = 9
"""In residues."""
LONGEST_LOOP = 20
"""Of missing residues, where numbers must vouch that two parts are one chain."""
WIDEST_GAP = 40.0
"""In angstroms, between the two ends of a missing loop that the numbers do not show."""

Run = list[Residue]


class Chain(NamedTuple):
    id: str
    residues: Run
    deposited: str | None


def bonded_runs(residues: Sequence[Residue]) -> list[Run]:
    runs = [[residues[0]]]
    for before, after in pairwise(residues):
        if not before.is_bonded(after):
            runs.append([])
        runs[-1].append(after)
    return runs


def is_hetero(run: Run) -> bool:
    return all(r.site.hetero or (r.letter == "X" and r.site.name != "UNK") for r in run)


def in_place(residues: Run) -> Run:
    """Some programs write HETATM records last, the chain's own modified residues among them."""
    end = max((i for i, r in enumerate(residues) if not r.site.hetero), default=len(residues)) + 1
    chain, late = residues[:end], residues[end:]
    taken = {residue.number for residue in chain} if late else set()
    # Rising, each may follow one that is in place; falling, each may come before one.
    for step, order in ((1, late), (-1, late[::-1])):
        for residue in order:
            anchors = (
                i
                for i, other in enumerate(chain)
                if other.number + step == residue.number and other.is_bonded(residue)
            )
            if residue.number not in taken and (anchor := next(anchors, None)) is not None:
                chain.insert(anchor + (step > 0), residue)
                taken.add(residue.number)
    placed = set(map(id, chain))
    return chain + [residue for residue in late if id(residue) not in placed]


def without_ligands(runs: list[Run], deposited: Sequence[str]) -> list[Run]:
    """HETATM residues that are bonded to none of the chain's need another reason to be in it."""
    sure = {i for i, run in enumerate(runs) if not is_hetero(run)}
    if not sure:  # a chain of unusual residues, or a program that writes nothing but HETATM
        is_chain = deposited or max(map(len, runs)) > LONGEST_LIGAND
        return [run for run in runs if is_chain and len(run) > 1]
    start, stop = min(sure), max(sure)
    first, last = runs[start][0], runs[stop][-1]

    def belongs(index: int, run: Run) -> bool:
        if index in sure:
            return True
        if start < index < stop:
            return runs[index - 1][-1].number <= run[0].number <= runs[index + 1][0].number
        end = first if index < start else last
        return (
            all(r.modified and r.site.name in deposited for r in run)
            and run[0].site.part == end.site.part
            and abs(run[0].number - end.number) <= LONGEST_LOOP
        )

    return [run for index, run in enumerate(runs) if belongs(index, run)]


def starts_anew(chain: Run, run: Run) -> bool:
    """Whether `run`, which has the id of `chain` but no bond to it, is another molecule."""
    before, after = chain[-1], run[0]
    jump, gap = after.number - before.number, before.distance(after)
    if jump < 0 and {r.site.number for r in run} & {r.site.number for r in chain}:
        return True
    # A new segment or a TER may also mark a missing loop, which the numbers then show.
    spanned = gap <= LONGEST_STEP * jump
    is_loop = spanned and jump <= LONGEST_LOOP and gap <= WIDEST_GAP and "OXT" not in before.atoms
    if before.site.segment != after.site.segment and before.site.segment and after.site.segment:
        return not is_loop
    if before.site.part == after.site.part:
        return not after.site.chain and "OXT" in before.atoms and jump <= 1
    return gap > WIDEST_GAP and not spanned if after.site.chain else not is_loop


def without_peptides(runs: list[Run], deposited: Sequence[str]) -> list[Run]:
    """Less the short parts after a chain's TER or OXT whose numbers do not go on from its."""
    for index in reversed(range(1, len(runs))):
        before, after = runs[index - 1][-1], runs[index][0]
        names = " ".join(residue.site.name for residue in runs[index])
        is_deposited = len(runs[index]) > 2 and names in " ".join(deposited)
        if len(runs[index]) > LONGEST_LIGAND or is_deposited:
            break
        is_apart = (
            after.site.chain
            and (after.site.part != before.site.part or "OXT" in before.atoms)
            and after.site.segment == before.site.segment
            and not 0 < after.number - before.number <= LONGEST_LOOP
        )
        if is_apart and sum(map(len, runs[:index])) > LONGEST_LIGAND:
            runs = runs[:index]
    return runs


def molecules(residues: Run, deposited: Sequence[str]) -> list[Run]:
    """Of the residues that share a chain's id."""
    runs = without_ligands(bonded_runs(in_place(residues)), deposited)
    runs = without_peptides(runs, deposited)
    is_one = len(deposited) >= sum(map(len, runs))
    found: list[Run] = []
    for run in runs:
        if not found or (not is_one and starts_anew(found[-1], run)):
            found.append([])
        found[-1] += run
    return found


def distinct_ids(shared: str, found: Sequence[Run], taken: Iterable[str]) -> Iterator[str]:
    """Their segments' ids, or else A, A2, A3 for those of chain A, and 1, 2, 3 for no chain's."""
    segments = [molecule[0].site.segment for molecule in found]
    uses = Counter([*segments, *taken])
    numbered = (name for n in count(2 if shared else 1) if (name := f"{shared}{n}") not in uses)
    for index, segment in enumerate(segments):
        if len(found) > 1 and segment and uses[segment] == 1:
            yield segment
        else:
            yield shared if index == 0 and (shared or len(found) == 1) else next(numbered)


def protein_chains(entry: Entry) -> list[Chain]:
    by_id: dict[str, Run] = defaultdict(list)
    for residue in amino_acids(entry):
        by_id[residue.site.chain].append(residue)
    chains: list[Chain] = []
    for shared, residues in by_id.items():
        names = entry.sequences.get(shared, ())
        found = molecules(residues, names)
        letters = "".join(parent_letter(name, entry.parents) or "X" for name in names)
        ids = distinct_ids(shared, found, {*by_id, *(chain.id for chain in chains)})
        for name, molecule in zip(ids, found, strict=True):
            chains.append(Chain(name, molecule, letters if letters and len(found) == 1 else None))
    return chains
