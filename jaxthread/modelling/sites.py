"""A part of a template, and the part of the model that is aligned to it."""

from functools import cached_property

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial import KDTree

from jaxthread.aligners.pairing import LIKELY
from jaxthread.modelling.superposition import superposed
from jaxthread.values.alignment import GAP, Alignment
from jaxthread.values.proteins import Template
from jaxthread.values.surroundings import Motion, moved

BACKBONE = ("N", "CA", "C")
CLASH = 2.2
"""Heavy atoms that are not bonded cannot be nearer than this, in angstroms."""

Points = Float[np.ndarray, "point 3"]
Residues = Int[np.ndarray, " member"]


class Unfit(Exception):
    """Its text is the reason why something is not carried over."""


class Body:
    """A chain as a cloud of heavy atoms."""

    def __init__(self, chain: Template) -> None:
        self.chain, (self.residues, self.positions) = chain, chain.all_atoms()
        others = [] if chain.atoms is None else chain.atoms.names.astype(str).tolist()
        self.names = np.array(["CA"] * len(chain) + others)
        self.tree = KDTree(self.positions)

    def pairs(self, points: Points, within: float) -> Int[np.ndarray, "pair 2"]:
        """A point, and an atom near it."""
        found = self.tree.query_ball_point(points, within, return_sorted=True)
        return np.array([(i, j) for i, some in enumerate(found) for j in some], int).reshape(-1, 2)

    def near(self, points: Points, within: float) -> Residues:
        return np.unique(self.residues[self.pairs(points, within)[:, 1]])

    def label(self, residue: int) -> str:
        return f"{self.chain.sequence[residue]}{self.chain.numbers[residue]}"


class Match:
    """One of a model's alignments, read from the template's side."""

    def __init__(self, alignment: Alignment, model: Body) -> None:
        self.alignment, self.model, self.name = alignment, model, alignment.template.name
        self.partners = np.full(len(alignment.template), GAP)
        self.partners[alignment.pairs[:, 1]] = alignment.pairs[:, 0]
        self.identical = np.zeros(len(alignment.template), bool)
        self.identical[alignment.pairs[:, 1]] = alignment.query.identical(
            alignment.template, alignment.pairs
        )

    @cached_property
    def template(self) -> Body:
        return Body(self.alignment.template)

    def check_likely(self) -> None:
        if self.alignment.probability < LIKELY:
            raise Unfit("the template is not likely to have the query's fold")

    def aligned(self, residues: Residues) -> Residues:
        return residues[self.partners[residues] != GAP]

    def fit(self, residues: Residues) -> tuple[Motion, Float[np.ndarray, " member"]]:
        """The motion that lays these aligned residues' backbone on the model's, and how far off
        each stays. Those that lie elsewhere in the model count for little."""
        theirs, ours = (
            np.stack([body.chain.atom(name)[chosen] for name in BACKBONE], 1).astype(float)
            for body, chosen in ((self.template, residues), (self.model, self.partners[residues]))
        )
        known = np.isfinite(theirs + ours).all(-1)
        moving, target, weights = theirs[known], ours[known], np.ones(known.sum())
        motion = np.eye(4)
        for _ in range(5):
            corners = superposed(np.eye(4, 3), moving, target, weights)
            motion[:3] = np.c_[(corners[:3] - corners[3]).T, corners[3]]
            weights = (1 + ((moved(moving, motion) - target) ** 2).sum(1) / 4) ** -2
        return motion, np.sqrt(np.nanmean(((moved(theirs, motion) - ours) ** 2).sum(-1), 1))
