"""How an alignment is read off the CRF, and the constraints that an expert may put on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np
from jaxtyping import Bool

from jaxthread.runtime.padding import pad
from jaxthread.values.errors import InputError
from jaxthread.values.proteins import Protein, Template

Decoder = Literal["maxacc", "viterbi"]
Ends = Literal["local", "global"]

SAME_REGISTER = 8
"""A further hit lies more than this many residues from each earlier one; no repeat is shorter."""


@dataclass(frozen=True, eq=False)
class Decoding:
    decoder: Decoder | None = None
    """The default is "maxacc"."""
    cut: float = 0.0
    """Pairs of lower confidence are left out."""
    ends: Ends = "local"
    anchors: Sequence[tuple[int, int]] = ()
    """Pairs that must be matched, counted as `Alignment.pairs` are."""
    earlier: Sequence[np.ndarray] = ()
    """The pairs of alignments already found, which this one must keep clear of."""

    def __post_init__(self) -> None:
        for name, choices in (("decoder", get_args(Decoder)), ("ends", get_args(Ends))):
            if (getattr(self, name) or choices[0]) not in choices:
                raise InputError(f"{name} is {' or '.join(choices)}, not {getattr(self, name)!r}")
        if not 0 <= self.cut <= 1:
            raise InputError(f"the cut is a confidence, from 0 to 1, not {self.cut}")
        if (np.diff(self.anchor_pairs, axis=0) <= 0).any():
            raise InputError("two anchors cross or share a residue; no alignment holds both")

    @cached_property
    def anchor_pairs(self) -> np.ndarray:
        pairs = np.array(list(self.anchors) or np.zeros((0, 2), int), dtype=object)
        if pairs.shape[1:] != (2,) or not all(isinstance(n, int | np.integer) for n in pairs.flat):
            raise InputError("anchors are pairs of whole numbers: (query, template)")
        return np.unique(pairs.astype(int), axis=0)

    def check(self, query: Protein, template: Template) -> None:
        for row, column in self.anchor_pairs:
            if not (0 <= row < len(query) and 0 <= column < len(template)):
                raise InputError(
                    f"the anchor ({row}, {column}) is outside {query.name} and {template.name}, "
                    f"which have {len(query)} and {len(template)} residues, counted from 0"
                )

    def masks(
        self, template: Template, shape: tuple[int, int]
    ) -> dict[str, Bool[np.ndarray, "..."]]:
        """The CRF's `forbid`, and `force` if it is needed. An anchor may lie anywhere."""
        anchors = self.anchor_pairs
        doubtful = pad(~template.trusted(), shape[1])
        doubtful[anchors[:, 1]] = False
        masks = {"forbid": np.tile(doubtful, (shape[0] if self.earlier else 1, 1))}
        for row, column in (pair for pairs in self.earlier for pair in pairs):
            masks["forbid"][row, max(0, column - SAME_REGISTER) : column + SAME_REGISTER + 1] = True
        if len(anchors):
            masks["force"] = np.zeros(shape, bool)
            masks["force"][*anchors.T] = True
        return masks
