"""Every alignment of a small lattice, listed and scored without the package."""

from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np
from scipy.special import logsumexp

M, X, Y = range(3)


def states_between(first, second):
    (i, j), (k, m) = first, second
    return [(row, j, X) for row in range(i + 1, k)] + [(k - 1, c, Y) for c in range(j + 1, m)]


@dataclass
class Enumeration:
    scores: np.ndarray
    visits: np.ndarray
    """[path, query, template, state]"""
    switches: np.ndarray
    """[path, from, to]"""

    @property
    def matches(self):
        return self.visits[..., M]

    @property
    def log_z(self):
        return logsumexp(self.scores)

    @property
    def probabilities(self):
        return np.exp(self.scores - self.log_z)

    def mean(self, values):
        return np.tensordot(self.probabilities, values, 1)


def enumerate_paths(scores, transitions, query_lengths, template_lengths, ends="local", **extra):
    n, m = int(query_lengths), int(template_lengths)
    gaps = extra.get("gaps", np.zeros((*scores.shape, 2)))
    table = transitions + extra.get("cell_transitions", np.zeros((*scores.shape, 3, 3)))
    forced, forbidden = (
        set(map(tuple, np.argwhere(extra.get(name, np.zeros(scores.shape))[:n, :m])))
        for name in ("force", "forbid")
    )
    found = []
    for count in range(ends != "global", min(n, m) + 1):
        for rows in combinations(range(n), count):
            for columns in combinations(range(m), count):
                pairs = list(zip(rows, columns, strict=True))
                if not forced <= set(pairs) or forbidden & set(pairs):
                    continue
                if ends == "semiglobal" and (
                    0 not in pairs[0] or (rows[-1] < n - 1 and columns[-1] < m - 1)
                ):
                    continue
                stops = [(-1, -1), *pairs, (n, m)] if ends == "global" else pairs
                path = [(*stops[0], M)]
                for first, second in pairwise(stops):
                    path += [*states_between(first, second), (*second, M)]
                score, visits, switches = 0.0, np.zeros((*scores.shape, 3)), np.zeros((3, 3))
                for i, j, state in path:
                    if state != M:
                        score += gaps[max(i, 0), max(j, 0), state - 1]
                        visits[max(i, 0), max(j, 0), state] += 1
                    elif (i, j) in pairs:
                        score += scores[i, j]
                        visits[i, j, M] += 1
                for (i, j, state), (*_, following) in pairwise(path):
                    score += table[max(i, 0), max(j, 0), state, following]
                    switches[state, following] += 1
                found.append((score, visits, switches))
    return Enumeration(*map(np.array, zip(*found, strict=True)))
