"""A protein as a table of its residues, which can be cut, joined and mutated as one array."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.signal import lfilter

from jaxthread.features.geometry import alpha_and_beta, unit
from jaxthread.features.profile import substitutions
from jaxthread.features.residues import LETTERS, one_hot
from train.dataset import Domain

RESIDUE = np.dtype(
    [
        ("letter", "u1"),  # in `LETTERS`
        ("source", "i2"),  # its index among the resolved residues of the protein itself, or -1
        ("carbons", "f4", (2, 3)),  # C-alpha and C-beta, or NaN
        ("torsions", "f4", 2),
        ("disordered", "?"),
        ("secondary_structure", "i1"),  # from 1, with 0 for unknown; so too the burial
        ("burial", "i1"),
    ]
)
BOND = 3.8
STIFFNESS = 0.55
"""With a slight drift, this gives an invented coil about the size of a disordered protein."""


def unresolved(sequence: str) -> np.ndarray:
    table = np.zeros(len(sequence), RESIDUE)
    table["letter"], table["source"], table["disordered"] = one_hot(sequence).argmax(1), -1, True
    table["carbons"] = table["torsions"] = np.nan
    return table


def table_of(domain: Domain) -> np.ndarray:
    """With its unresolved residues, and with its real C-betas where it has them."""
    full = domain.full or domain.protein.sequence
    table, resolved = unresolved(full.upper()), np.array([letter.isupper() for letter in full])
    carbons = alpha_and_beta(domain.protein.alpha_carbons)
    if domain.betas is not None:
        np.copyto(carbons[:, 1], domain.betas, where=np.isfinite(domain.betas))
    table["carbons"][resolved], table["disordered"] = carbons, ~resolved
    table["source"][resolved] = np.arange(len(carbons))
    if domain.torsions is not None:
        table["torsions"][resolved] = domain.torsions
    for name in ("secondary_structure", "burial"):
        if digits := getattr(domain, name):
            table[name][resolved] = np.array(list(digits), int) + 1
    return table


def sequence_of(table: np.ndarray) -> str:
    return np.frombuffer(LETTERS.encode(), np.uint8)[table["letter"]].tobytes().decode()


@cache
def replacements() -> np.ndarray:
    """For each letter, 256 others, as often as BLOSUM62 has them."""
    chances = substitutions()[1] * (1 - np.eye(20))
    shares = chances.cumsum(1) / chances.sum(1, keepdims=True)
    usual = (shares[:, None] < (np.arange(256)[:, None] + 0.5) / 256).sum(2)
    return np.vstack([usual, np.repeat(np.arange(20, len(LETTERS))[:, None], 256, 1)])


def mutate(table: np.ndarray, rate: float, rng: np.random.Generator) -> None:
    chosen, letters = rng.random(len(table)) < rate, table["letter"]
    letters[chosen] = replacements()[letters[chosen], rng.integers(256, size=chosen.sum())]


def basis(first: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Right-handed axes, as columns: the first along `first`, and the others at random."""
    axes, upper = np.linalg.qr(np.column_stack([first, rng.normal(size=(3, 2))]))
    axes[:, 0] *= np.copysign(1, upper[0, 0])
    axes[:, 2] *= np.linalg.det(axes)
    return axes


def joined(pieces: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """End to end. Each is a folded body, or is disordered and becomes a coil that leads away."""
    whole = np.concatenate(pieces, dtype=RESIDUE)
    if len(whole) == max(map(len, pieces)) and not whole["disordered"].all():
        return whole
    position, heading, start = np.zeros(3), unit(rng.normal(size=3)), 0
    for piece in (piece for piece in pieces if len(piece)):
        carbons, start = whole["carbons"][start : start + len(piece)], start + len(piece)
        if piece["disordered"].all():
            pushes = rng.normal(size=(len(piece), 3)) + 0.25 * heading
            pushes[0] += 3 * heading
            steps = unit(lfilter([1], [1, -STIFFNESS], pushes, axis=0))
            carbons[:] = (position + BOND * steps.cumsum(0))[:, None]
        else:
            carbons -= carbons[0, 0]
            centre = carbons[~piece["disordered"], 0].mean(0)
            turn = basis(centre, rng) @ basis(heading, rng).T
            carbons[:] = carbons @ turn + position + BOND * heading
            heading = unit(carbons[-1, 0] - centre @ turn - carbons[0, 0])
        position = carbons[-1, 0]
    return whole
