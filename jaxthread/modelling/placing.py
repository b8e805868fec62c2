"""Stringing folded bodies on the chain, where nothing is known of their arrangement.

Each body, and then each loose stretch, is the best of many random tries: it must join the chain,
and keep clear of all that has been placed.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy.signal import lfilter
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from jaxthread.features.geometry import unit
from jaxthread.values.numbering import runs_of
from jaxthread.values.parts import Residues

Trace = Float[np.ndarray, "residue 3"]
"""NaN for a residue that is not yet placed."""

BOND = 3.8
SPANS = {1: (BOND, BOND), 2: (6.0, 7.0), 3: (8.3, 11.0)}
"""The least and most that a coil's C-alphas lie apart, at these separations."""
CLEARANCE = 6.5
POSES, COILS = 600, 24
STIFFNESS, DRIFT = 0.4, 1.2
"""These give a long coil about the size of a disordered protein."""


def coil_span(steps: int) -> float:
    """The usual distance between the ends of a disordered stretch."""
    return min(3.3 * steps + 0.5, 4.7 * steps**0.6)


def crowding(tries: Float[np.ndarray, "try point 3"], obstacles: np.ndarray) -> np.ndarray:
    gaps, _ = KDTree(obstacles).query(tries, distance_upper_bound=CLEARANCE)
    overlaps: np.ndarray = ((CLEARANCE - gaps.clip(max=CLEARANCE)) ** 2).sum(1)
    return overlaps


def posed(body: Trace, members: Residues, trace: Trace, rng: np.random.Generator) -> Trace:
    """Hung on the last placed residue before it."""
    placed = np.flatnonzero(np.isfinite(trace[:, 0]))
    steps, turns = members[0] - placed[-1], Rotation.random(POSES, rng).as_matrix()
    starts = trace[placed[-1]] + coil_span(steps) * unit(rng.normal(size=(POSES, 1, 3)))
    tries = (body - body[0]) @ turns + starts
    costs = crowding(tries[:, :: len(body) // 150 + 1], trace[placed])
    # Among those that are clear, one that stands well off shows best that nothing holds it.
    costs -= 0.05 * np.linalg.norm(tries.mean(1) - trace[placed].mean(0), axis=-1)
    found: Trace = tries[costs.argmin()]
    return found


def coiled(run: range, trace: Trace, rng: np.random.Generator) -> Trace:
    """A stiff random walk that leads away from the rest, drawn to the residues on either side."""
    if run.start == 0 and run.stop < len(trace):
        return coiled(range(len(trace) - run.stop, len(trace)), trace[::-1], rng)[::-1]
    obstacles, closed = trace[np.isfinite(trace[:, 0])], run.stop < len(trace)
    start = trace[run.start - 1] if run.start else np.zeros(3)
    nearby = obstacles[np.linalg.norm(obstacles - start, axis=1) < 20]
    outward = unit(start - nearby.mean(0) if len(nearby) else np.ones(3))
    along = np.linspace(0, 1, len(run) + closed + 1)[1:, None]
    drift = np.cos(np.pi * along) if closed else DRIFT / len(run) ** 0.5
    pushes = rng.normal(size=(COILS, len(along), 3)) + drift * outward
    walks = start + BOND * unit(lfilter([1], [1, -STIFFNESS], pushes, axis=1)).cumsum(1)
    if closed:
        walks += along * (trace[run.stop] - walks[:, -1:])
    first, last = max(0, run.start - 2), min(len(trace), run.stop + 2)
    tries = np.tile(trace[first:last], (COILS, 1, 1))
    own = slice(run.start - first, run.stop - first)
    tries[:, own] = walks[:, : len(run)]
    for _ in range(60):
        for step, bounds in reversed(SPANS.items()):
            lines = tries[:, step:] - tries[:, :-step]
            lengths = np.linalg.norm(lines, axis=-1, keepdims=True)
            pulls = np.nan_to_num(lines * (1 - lengths.clip(*bounds) / lengths)) * 0.45 / step
            moves = np.pad(pulls, [(0, 0), (0, step), (0, 0)])
            moves[:, step:] -= pulls
            tries[:, own] += moves[:, own]
    coils = tries[:, own]
    costs = crowding(coils, obstacles) if len(obstacles) else np.zeros(COILS)
    for number, coil in enumerate(coils):
        i, j = KDTree(coil).query_pairs(5.0, output_type="ndarray").T
        costs[number] += 5 * (j - i > 2).sum()
    found: Trace = coils[costs.argmin()]
    return found


def strung(length: int, bodies: Sequence[tuple[Residues, Trace]], seed: int) -> Trace:
    """The whole chain's C-alphas. `bodies` follow each other along it."""
    trace, rng = np.full((length, 3), np.nan), np.random.default_rng(seed)
    for number, (members, body) in enumerate(bodies):
        trace[members] = posed(body, members, trace, rng) if number else body
    for run in sorted(runs_of(np.isnan(trace[:, 0])), key=len):
        trace[run] = coiled(run, trace, rng)
    return trace
