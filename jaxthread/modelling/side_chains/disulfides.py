"""Which cysteines are bonded, and with which torsions."""

from collections.abc import Iterator, Mapping

import numpy as np
from jaxtyping import Float
from scipy.spatial import KDTree

from jaxthread.features import side_chains as sc
from jaxthread.nets.packer import ANGLES, BINS
from jaxthread.values.proteins import AMINO_ACIDS

CYSTEINE = AMINO_ACIDS.index("C")
BOND, ACROSS, BETAS = 2.04, 3.05, (3.55, 4.3)
"""In angstroms: between the sulfurs, from one to the other's C-beta, and between the C-betas."""
FURTHEST = 8.0
"""Between two C-betas that a model's backbone can still bring together."""
WORST = 11.0
"""The highest cost at which a bond forms."""

Pair = tuple[int, int]


def disulfides(
    geometry: np.ndarray,
    site: sc.Site,
    first_chis: Float[np.ndarray, "residue bin"],
    known: Mapping[Pair, bool],
) -> Iterator[tuple[Pair, np.ndarray]]:
    """A pair's cost is its strain, less the log-probabilities of the torsions that it needs.

    `known` says of some pairs, the lower residue first, whether they are bonded.
    """
    members = np.flatnonzero(site.kinds == CYSTEINE)
    copies, chis = members.repeat(BINS), np.tile(ANGLES[:, None], (len(members), sc.CHIS))
    atoms = sc.with_side_chains(geometry, site.kinds[copies], site.backbone[copies], chis)
    betas, sulfurs = atoms[::BINS, sc.CB], atoms[:, sc.GAMMA].reshape(-1, BINS, 3)
    found = []
    for a, b in KDTree(betas).query_pairs(FURTHEST):
        pair = int(members[a]), int(members[b])
        if known.get(pair) is False or abs(site.places[pair[0]] - site.places[pair[1]]) < 3:
            continue
        span = np.linalg.norm(betas[a] - betas[b])
        strain = (np.linalg.norm(sulfurs[a, :, None] - sulfurs[b], axis=-1) - BOND) ** 2
        strain += (np.linalg.norm(sulfurs[a, :, None] - betas[b], axis=-1) - ACROSS) ** 2
        strain += (np.linalg.norm(sulfurs[b] - betas[a], axis=-1) - ACROSS) ** 2
        strain += (span - np.clip(span, *BETAS)) ** 2
        give = 0.25 + 0.6 * min(site.roughness[list(pair)].mean(), 0.6)
        costs = strain / (2 * give**2) - first_chis[pair[0], :, None] - first_chis[pair[1]]
        if pair in known or costs.min() < WORST:
            best = np.unravel_index(costs.argmin(), costs.shape)
            found.append((pair not in known, costs.min(), pair, ANGLES[np.array(best)]))
    taken: set[int] = set()
    for _, _, pair, torsions in sorted(found, key=lambda one: one[:3]):
        if taken.isdisjoint(pair):
            taken.update(pair)
            yield pair, torsions
