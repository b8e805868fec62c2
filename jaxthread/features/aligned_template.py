"""A template's geometry, carried onto the query through an alignment."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from jaxthread.features.geometry import LONGEST_STEP, dihedral, frames, geometry
from jaxthread.values.alignment import Alignment
from jaxthread.values.proteins import Template


class Guide(NamedTuple):
    """By query residue, and all zero for one that is not aligned."""

    confidence: Float[Any, "*batch residue"]
    trace: Float[Any, "*batch residue 3"]
    axes: Float[Any, "*batch residue 3 3"]
    features: Float[Any, "*batch residue feature"]


def torsions_of(template: Template) -> Float[np.ndarray, "residue 2"]:
    """Phi and psi in radians; NaN at ends and breaks, and where atoms are missing."""
    n, ca, c = (template.atom(name) for name in ("N", "CA", "C"))
    angles = np.full((len(template), 2), np.nan, np.float32)
    bonded = np.where(np.linalg.norm(np.diff(ca, axis=0), axis=1) < LONGEST_STEP, 1, np.nan)
    angles[1:, 0] = dihedral(c[:-1], n[1:], ca[1:], c[1:]) * bonded
    angles[:-1, 1] = dihedral(n[:-1], ca[:-1], c[:-1], n[1:]) * bonded
    return angles


def guide(alignment: Alignment, size: int, torsions: np.ndarray | None = None) -> Guide:
    """`torsions` are the template's, for a caller that has them without its atoms."""
    template, pairs = alignment.template, alignment.pairs
    rows, columns = pairs.T
    trace = template.alpha_carbons - template.alpha_carbons.mean(0)
    angles = (torsions_of(template) if torsions is None else torsions)[columns]
    skipped = (
        np.diff(pairs, axis=0, prepend=[[-1, -1]], append=[[len(alignment.query), len(template)]])
        - 1
    )
    gaps = np.log1p(skipped.clip(max=20))
    confidence = alignment.confidence.clip(0.01, 0.99)
    each = [
        geometry(trace).local[columns] / 2,
        np.nan_to_num(np.hstack([np.cos(angles), np.sin(angles)])),
        gaps[:-1],
        gaps[1:],
        alignment.query.identical(template, pairs),
        2 * confidence,
        np.log(confidence / (1 - confidence)) / 2,
    ]
    overall = [1, alignment.probability, 3 * alignment.identity, 2 * alignment.expected_tm]
    features = np.column_stack([*each, np.tile(overall, (len(pairs), 1))])

    def by_query(values: np.ndarray) -> np.ndarray:
        spread = np.zeros((size, *values.shape[1:]), np.float32)
        spread[rows] = values
        return spread

    return Guide(*map(by_query, (confidence, trace[columns], frames(trace)[columns], features)))
