"""Finding residues: by the author's numbers, and in another record of the same protein."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

import numpy as np
from jaxtyping import Bool, Int

from jaxthread.values.errors import InputError

NUMBER = r"(-?\d+)([A-Z]?)"
RANGE = re.compile(rf"\s*{NUMBER}\s*(?:-|\N{{EN DASH}}|:|\.\.)\s*{NUMBER}\s*")
LEAST_IDENTITY = 0.9
LEAST_OVERLAP = 0.5
"""Of the shorter sequence."""


def runs_of(chosen: Bool[np.ndarray, " residue"]) -> list[range]:
    edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False))
    return [range(start, stop) for start, stop in edges.reshape(-1, 2)]


def counted(length: int) -> tuple[str, ...]:
    """The numbers of a chain that has none of its own."""
    return tuple(map(str, range(1, length + 1)))


def residues_between(numbers: Sequence[str], span: str) -> Int[np.ndarray, " kept"]:
    """The indices of the residues from one author's number to another.

    Numbers need not rise along a chain. A fusion partner inside the range has its own, and is left
    out. So is a tag outside it whose numbers differ from the chain's only by insertion codes.
    """
    if not (ends := RANGE.fullmatch(span.upper())):
        raise InputError(f"a range of residues is FIRST-LAST, such as 10-120, not {span!r}")
    parsed = (re.fullmatch(NUMBER, number.upper()) for number in numbers)
    own = [(int(found[1]), found[2]) if found else (0, "") for found in parsed]
    first, last = (int(ends[1]), ends[2]), (int(ends[3]), ends[4])
    if (first[1] or first > last) and first in own and last in own:
        # From a tag or a partner into the chain, the order in the file is all there is to go by.
        kept = list(range(own.index(first), own.index(last) + 1))
        kept = [i for i in kept if own[i][0] <= max(first, last)[0] or first > last]
        kept += insertions(own, kept[-1], 1) if kept and not last[1] else []
    else:
        kept = [i for i, number in enumerate(own) if first <= number <= (last[0], last[1] or "~")]
        if plain := [i for i in kept if not own[i][1]]:
            start = min(insertions(own, plain[0], -1), default=plain[0])
            stop = max(insertions(own, plain[-1], 1), default=plain[-1])
            kept = [i for i in kept if start <= i <= stop]
    uses = Counter(numbers[i] for i in kept)
    if kept and max(uses.values()) > 1 and kept[-1] - kept[0] >= len(kept):
        raise InputError(f"several residues are numbered {uses.most_common()[0][0]}; renumber them")
    return np.array(kept, int)


def insertions(numbers: Sequence[tuple[int, str]], index: int, step: int) -> list[int]:
    """The neighbours on one side that have the same number, with another code."""
    side = range(index + step, len(numbers) if step > 0 else -1, step)
    return list(takewhile(lambda i: numbers[i][0] == numbers[index][0], side))


def match_residues(first: str, second: str) -> Int[np.ndarray, "pair 2"] | None:
    """The positions that are the same residue, or None if these are different proteins."""
    if first == second:
        return np.repeat(np.arange(len(first))[:, None], 2, axis=1)
    from Bio.Align import PairwiseAligner  # takes a tenth of a second, which most runs can save

    aligner = PairwiseAligner(
        mode="global", match_score=2, mismatch_score=-2, open_gap_score=-8, extend_gap_score=-0.05
    )
    aligner.end_gap_score, aligner.wildcard = 0, "X"
    columns = aligner.align(first, second)[0].indices.T
    pairs = columns[(columns >= 0).all(1)]
    same = sum(first[i] == second[j] or "X" in (first[i], second[j]) for i, j in pairs)
    enough = LEAST_OVERLAP * min(len(first), len(second))
    return pairs if same >= max(enough, LEAST_IDENTITY * len(pairs)) else None


def place_resolved(
    resolved: str, numbers: Sequence[str], full: str
) -> Int[np.ndarray, " residue"] | None:
    """Where each resolved residue lies in the full sequence; None if that is not its sequence.

    Letters alone cannot tell on which side of a missing loop a residue belongs. So a skip costs
    least where the author's numbers jump, and nothing if they jump by just as much.
    """
    if len(resolved) >= len(full):
        return np.arange(len(resolved)) if len(resolved) == len(full) else None
    letters, spare = np.array(list(full)), len(full) - len(resolved) + 1
    jumps = np.diff([int(re.sub(r"[^\d-]", "", number) or 0) for number in numbers], prepend=0) - 1
    # costs[i, k] is the least for residues up to i, with k of the full sequence's skipped by then.
    costs, steps = np.zeros((len(resolved), spare)), np.zeros((len(resolved), spare), int)
    skipped = np.arange(spare)
    for i, letter in enumerate(resolved):
        if i:
            before, jump = costs[i - 1], max(0, int(jumps[i]))
            lowest = np.minimum.accumulate(before)
            sources = [
                np.maximum(skipped - jump, 0),
                skipped,
                np.maximum.accumulate(skipped * (before == lowest)),
            ]
            prices = [np.where(skipped >= jump, 0, np.inf), 0.5 * (jump > 0), 1 if jump else 3]
            options = np.array([before[s] + p for s, p in zip(sources, prices, strict=True)])
            costs[i], steps[i] = options.min(0), np.choose(options.argmin(0), sources)
        costs[i] += 5 * (letters[i : i + spare] != letter)
    offsets = [int(costs[-1].argmin())]
    for i in range(len(resolved) - 1, 0, -1):
        offsets.append(steps[i, offsets[-1]])
    places = np.arange(len(resolved)) + offsets[::-1]
    return places if (letters[places] == list(resolved)).mean() >= LEAST_IDENTITY else None
