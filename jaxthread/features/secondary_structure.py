"""Helices and strands from C-alphas alone, for display."""

import re

import numpy as np
from jaxtyping import Float

SHAPES = {"E": ((6.7, 0.7), (10.0, 1.0), (12.8, 1.4)), "H": ((5.5, 0.5), (5.2, 0.7), (6.2, 0.8))}
"""The distance to the second, third and fourth residue on, and how far from it each may be."""


def secondary_structure(trace: Float[np.ndarray, "residue 3"]) -> str:
    """H, E or a dash for each residue."""
    states = np.full(len(trace), "-")
    starts = np.arange(len(trace) - 4)
    for state, spans in SHAPES.items():
        fits = [
            abs(np.linalg.norm(trace[starts + k] - trace[starts], axis=1) - usual) < leeway
            for k, (usual, leeway) in enumerate(spans, 2)
        ]
        for offset in (1, 2, 3):
            states[starts[np.all(fits, axis=0)] + offset] = state
    return re.sub("(?<!E)EE?(?!E)", lambda stub: "-" * len(stub[0]), "".join(states))
