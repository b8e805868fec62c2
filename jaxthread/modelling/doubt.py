"""What the restraints say of a trace's errors: the features of its predicted lDDT and PAE."""

from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.special import logit

from jaxthread.modelling.measures import LDDT_CUTS, LDDT_RADIUS, distance_matrix
from jaxthread.nets.restraints import Restraints
from jaxthread.values.calibration import around, linear, sigmoid

LARGEST_ERROR = 31.75
"""AlphaFold's bound on its PAE, in angstroms, which its readers expect."""
LOOSE_LDDT = 0.25
"""Given to a residue outside every domain, which has no one place to be right or wrong about."""


def lddt_features(
    trace: np.ndarray, restraints: Restraints, identity: float
) -> Float[np.ndarray, "residue feature"]:
    """From the lDDT that the trace would score if the true distances followed the restraints.

    `identity` is the share of its residues that the closest template has too.
    """
    lengths, span = distance_matrix(trace), (slice(len(trace)),) * 2
    centres, scales = restraints.centres[span], restraints.scales[span]
    rows, columns = np.nonzero(
        (np.minimum(lengths, centres) < LDDT_RADIUS) & ~np.eye(len(trace), dtype=bool)
    )

    def below(offset: float) -> np.ndarray:
        z = (lengths[rows, columns] + offset - centres[rows, columns]) / scales[rows, columns]
        return (z / (1 + z**2) + np.arctan(z)) / np.pi

    kept = np.mean([below(cut) - below(-cut) for cut in LDDT_CUTS], axis=0)
    counts = np.bincount(rows, minlength=len(trace))
    expected = ((np.bincount(rows, kept, len(trace)) + 0.01) / (counts + 0.02)).clip(0.01, 0.995)
    log_odds = logit(expected)
    features: list[Any] = [
        *(log_odds, 1, around(log_odds, 3), log_odds.mean(), np.log((counts + 5) / 50)),
        *(expected, expected.mean(), identity, identity**6, np.log(min(len(trace), 600) / 150)),
    ]
    return np.column_stack(np.broadcast_arrays(*features))


def error_features(
    trace: np.ndarray, restraints: Restraints, confidence: Float[np.ndarray, " residue"]
) -> list[np.ndarray]:
    """Each broadcasts to [residue, residue]. The first is the restraints' own estimate: the
    doubt in a pair's distance, with that in its direction times the distance."""
    count, lengths = len(trace), distance_matrix(trace.astype(np.float32))
    scales = restraints.scales[:count, :count]
    sharpness = np.linalg.norm(restraints.directions[:count, :, :count], axis=1)
    errors = np.sqrt(scales**2 + 2 * lengths**2 / (sharpness + 1))
    doubt = np.log(1.02 - confidence).astype(np.float32)
    return [
        logit((errors / LARGEST_ERROR).clip(0.005, 0.95)),
        np.ones(()),
        np.log(scales),
        np.log1p(abs(lengths - restraints.centres[:count, :count])),
        np.log(lengths / 15 + 0.1),
        *(doubt[:, None], doubt, doubt.mean()),
    ]


def predicted_lddt(features: np.ndarray, fit: tuple[float, ...]) -> np.ndarray:
    return sigmoid(linear(features, fit))


def predicted_errors(features: list[np.ndarray], fit: tuple[float, ...]) -> np.ndarray:
    return LARGEST_ERROR * sigmoid(sum(c * f for c, f in zip(fit, features, strict=False)))


def unknown_errors(length: int) -> Float[np.ndarray, "residue residue"]:
    """Where only the chain itself holds two residues together."""
    position = np.arange(length, dtype=np.float32)
    return np.minimum(3.5 * abs(position - position[:, None]) ** 0.85, LARGEST_ERROR)
