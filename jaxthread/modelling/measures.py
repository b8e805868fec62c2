"""TM-score, GDT-TS and lDDT of paired C-alphas. Each is from 0 to 1."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float, Int

from jaxthread.features.geometry import frames
from jaxthread.modelling.superposition import superposed
from jaxthread.values.proteins import Template

Points = Float[np.ndarray, "pair 3"]

ROUNDS = 12
GDT_CUTS = (1.0, 2.0, 4.0, 8.0)
LDDT_CUTS = (0.5, 1.0, 2.0, 4.0)
LDDT_RADIUS = 15.0


def superpositions(
    model: Points, native: Points, reweight: Callable[[np.ndarray], np.ndarray]
) -> Float[np.ndarray, "round start pair"]:
    """Squared distances. Each start superposes one fragment, then follows `reweight` of them."""
    count = len(model)
    sizes = {max(min(count, 4), count >> halvings) for halvings in range(5)}
    pair = np.arange(count)
    weights = np.array(
        [
            (pair >= start) & (pair < start + size)
            for size in sizes
            for start in range(0, count - size + 1, max(1, size // 2))
        ],
        float,
    )
    rounds = []
    for _ in range(ROUNDS):
        rounds.append(((superposed(model, model, native, weights) - native) ** 2).sum(-1))
        weights = reweight(rounds[-1])
    return np.array(rounds)


def tm_score(model: Points, native: Points, length: int | None = None) -> float:
    """Over a protein of `length` residues (Zhang and Skolnick, Proteins 2004).

    Reweighting by the score's slope never lowers it.
    """
    length = length or len(native)
    scale = max(0.5, 1.24 * np.cbrt(length - 15) - 1.8)
    squares = superpositions(model, native, lambda squares: (1 + squares / scale**2) ** -2)
    return float((1 / (1 + squares[-1] / scale**2)).sum(1).max() / length)


def gdt_ts(model: Points, native: Points, length: int | None = None) -> float:
    """The mean, over four cuts, of the most residues that one superposition brings within it."""

    def within(cut: float) -> int:
        squares = superpositions(model, native, lambda squares: 1 / (1 + (squares / cut**2) ** 3))
        return int((squares < cut**2).sum(-1).max())

    return float(np.mean([within(cut) for cut in GDT_CUTS]) / (length or len(native)))


def distance_matrix(points: Points) -> Float[np.ndarray, "pair pair"]:
    return np.sqrt(sum((axis[:, None] - axis) ** 2 for axis in points.T))


def lddt(model: Points, native: Points) -> Float[np.ndarray, " pair"]:
    """How well each residue's distances under 15 angstroms are kept (Mariani et al., 2013)."""
    true = distance_matrix(native)
    counted, errors = (
        (true < LDDT_RADIUS) & ~np.eye(len(true), dtype=bool),
        abs(distance_matrix(model) - true),
    )
    kept = sum((counted & (errors < cut)).sum(1) for cut in LDDT_CUTS) / len(LDDT_CUTS)
    shares: np.ndarray = kept / counted.sum(1).clip(1)
    return shares


def aligned_errors(model: Points, native: Points) -> Float[np.ndarray, "pair pair"]:
    """How far off residue j is once i's frame, from its two neighbours, lies on the truth."""
    ours, true = ((trace - trace[:, None]) @ frames(trace).mT for trace in (model, native))
    errors: np.ndarray = np.linalg.norm(ours - true, axis=-1)
    return errors


def alignment_tm(pairs: Int[np.ndarray, "pair 2"], native: Template, template: Template) -> float:
    """Of the matched template C-alphas against the query's own structure, over its length."""
    if not len(pairs):
        return 0.0
    rows, columns = pairs.T
    return tm_score(template.alpha_carbons[columns], native.alpha_carbons[rows], len(native))
