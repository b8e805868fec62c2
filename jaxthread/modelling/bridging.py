"""Completing a C-alpha trace of which some residues are known."""

from itertools import pairwise

import numpy as np
from jaxtyping import Bool, Float

BOND = 3.8
# Two bonded C-alphas lie from 2.9 (a cis peptide) to about 4.2 angstroms apart.
BONDED = (2.7, 4.3)
REACH = 3.3
"""How far an extended chain goes with each residue, in angstroms."""
NEXT_BUT_ONE = 5.2
CLEARANCE = 4.2
ROUNDS = 300

Trace = Float[np.ndarray, "residue 3"]


def release_strained(
    trace: Trace, known: Bool[np.ndarray, " residue"]
) -> Bool[np.ndarray, " residue"]:
    """Free the residues that flank each gap, a side at a time, until the chain can span it."""

    def spans(i: int, k: int) -> bool:
        distance = float(np.linalg.norm(trace[k] - trace[i]))
        return BONDED[0] < distance < BONDED[1] if k == i + 1 else distance < REACH * (k - i)

    anchors: list[int] = []
    release_left = False
    for residue in np.flatnonzero(known).tolist():
        while anchors and not spans(anchors[-1], residue):
            release_left = not release_left
            if not release_left:
                break
            anchors.pop()
        else:
            anchors.append(residue)
    return np.isin(np.arange(len(trace)), anchors)


def wander(steps: int, heading: np.ndarray, rng: np.random.Generator) -> Trace:
    """Offsets along a random chain that sets out towards `heading`."""
    bonds = np.zeros((steps, 3))
    for step in range(steps):
        heading = heading / (np.linalg.norm(heading) + 1e-9) + 0.5 * rng.normal(size=3)
        bonds[step] = BOND * heading / np.linalg.norm(heading)
    return bonds.cumsum(0)


def first_guess(trace: Trace, known: Bool[np.ndarray, " residue"]) -> Trace:
    """Loops and tails that lead away from the protein's centre."""
    trace, anchors, rng = trace.copy(), np.flatnonzero(known), np.random.default_rng(0)
    centre = trace[known].mean(0)
    for i, k in pairwise(anchors.tolist()):
        if k > i + 1:
            walk = wander(k - i, (trace[i] + trace[k]) / 2 - centre, rng)
            along = np.arange(1, k - i + 1)[:, None] / (k - i)
            # The arch keeps a short loop from collapsing onto the straight line between its ends.
            arch = walk[: min(len(walk), 8)][-1] * along * (1 - along)
            trace[i + 1 : k + 1] = trace[i] + walk + along * (trace[k] - trace[i] - walk[-1]) + arch
    first, last = int(anchors[0]), int(anchors[-1])
    trace[:first] = trace[first] + wander(first, trace[first] - centre, rng)[::-1]
    trace[last + 1 :] = trace[last] + wander(len(trace) - last - 1, trace[last] - centre, rng)
    return trace


def relax(trace: Trace, fixed: Bool[np.ndarray, " residue"]) -> Trace:
    """Move the other residues until bonds have their length and no two C-alphas collide."""
    from scipy.spatial import KDTree  # slow to import, and only models need it

    trace, free = trace.copy(), (~fixed).astype(float)
    bonds = np.arange(len(trace) - 1)[:, None] + [0, 1]

    def nudge(pairs: np.ndarray, shortest: np.ndarray | float, longest: float, rate: float) -> None:
        offsets = trace[pairs[:, 1]] - trace[pairs[:, 0]]
        lengths = np.linalg.norm(offsets, axis=1) + 1e-9
        shares = free[pairs] / np.maximum(free[pairs].sum(1, keepdims=True), 1) * [1, -1]
        pulls = rate * offsets * (1 - lengths.clip(shortest, longest) / lengths)[:, None]
        np.add.at(trace, pairs, shares[..., None] * pulls[:, None])

    for done in range(ROUNDS):
        near = KDTree(trace).query_pairs(NEXT_BUT_ONE, output_type="ndarray")
        apart = near[:, 1] - near[:, 0]
        least = np.select([apart == 1, apart == 2], [0, NEXT_BUT_ONE], CLEARANCE)
        # Bonds have the last word: the repulsion fades out.
        nudge(near, least, np.inf, min(0.6, 3 * (1 - done / ROUNDS)))
        for every_other in (bonds[::2], bonds[1::2]) * 2:
            nudge(every_other, BOND, BOND, 1.0)
    return trace


def bridge(
    trace: Trace, known: Bool[np.ndarray, " residue"]
) -> tuple[Trace, Bool[np.ndarray, " residue"]]:
    """An unbroken chain through the known positions, and which of them it kept exactly."""
    fixed = release_strained(trace, known)
    return relax(first_guess(trace, known), fixed), fixed
