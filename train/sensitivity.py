"""Foldseek's measure of a search: how many relatives are ranked above the first false hit."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

LEVELS = ("family", "superfamily", "fold")
FAMILY, SUPERFAMILY, FOLD, OTHER, SELF = range(5)


def relations(labels: np.ndarray, query: int) -> np.ndarray:
    """Of each domain to one of them. `labels` is [domain, 4], from class to family."""
    shared = np.cumprod(labels == labels[query], axis=1).sum(1)
    found = np.minimum(4 - shared, OTHER)
    found[query] = SELF
    return found


def sensitivity(order: Sequence[int] | np.ndarray, related: np.ndarray) -> list[float]:
    """At each level, the share of relatives above the first hit of another fold; NaN if none."""
    ranked, totals = related[list(order)], Counter(related.tolist())
    found = Counter(ranked[np.cumsum(ranked == OTHER) == 0].tolist())
    return [found[level] / (totals[level] or np.nan) for level in range(len(LEVELS))]
