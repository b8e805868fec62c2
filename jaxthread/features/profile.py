"""From aligned sequences or their frequencies to a profile."""

from dataclasses import replace
from functools import cache
from typing import TypeVar

import numpy as np
from jaxtyping import Float, Int

from jaxthread.values.numbering import match_residues
from jaxthread.values.proteins import AMINO_ACIDS, Profile, Protein

P = TypeVar("P", bound=Protein)

BACKGROUND_SHARE = 0.1
"""Bounds the log-odds from below."""
FEWEST_EFFECTIVE = 2.0
"""An alignment with less diversity than this says nothing that the language model does not."""


@cache
def substitutions() -> tuple[Float[np.ndarray, " 20"], Float[np.ndarray, "20 20"]]:
    """The background, and BLOSUM62's chance of each column's letter given each row's."""
    from Bio.Align import substitution_matrices

    # The background is about Swiss-Prot's, in percent.
    background = (
        np.array(
            [
                8.3,
                5.5,
                4.1,
                5.5,
                1.4,
                3.9,
                6.7,
                7.1,
                2.3,
                5.9,
                9.7,
                5.8,
                2.4,
                3.9,
                4.7,
                6.6,
                5.4,
                1.1,
                2.9,
                6.8,
            ]
        )
        / 100
    )
    odds = 2 ** (np.array(substitution_matrices.load("BLOSUM62").select(AMINO_ACIDS)) / 2)
    return background, odds * background / (odds @ background)[:, None]


def weighted_frequencies(
    rows: Int[np.ndarray, "sequence residue"],
) -> Float[np.ndarray, "residue 20"]:
    """Henikoff's weights: in each column, every letter seen shares one vote among its sequences.

    The number 20 stands for a gap or an unknown letter.
    """
    columns, votes = np.ascontiguousarray(rows.T), np.zeros(len(rows))
    for column in columns:
        counts = np.bincount(column, minlength=21)[:20]
        votes += np.append(1 / (counts * (counts > 0).sum()).clip(1), 0)[column]
    # The 30 keeps a short fragment from weighing as much as a whole sequence.
    weights = votes / ((rows < 20).sum(1) + 30)
    sums = np.array([np.bincount(column, weights, 21)[:20] for column in columns])
    frequencies: np.ndarray = sums / sums.sum(1, keepdims=True).clip(1e-30)
    return frequencies


def effective_sequences(frequencies: Float[np.ndarray, "residue 20"]) -> float:
    """HH-suite's measure: the exponential of the columns' mean entropy, from 1 to 20."""
    return float(np.exp(-(frequencies * np.log(frequencies + 1e-30)).sum(1).mean()))


def profile_of(frequencies: Float[np.ndarray, "residue 20"]) -> Profile:
    """The log-odds have BLOSUM62 pseudocounts, which fade as the alignment deepens."""
    background, conditional = substitutions()
    share = 1 / (1 + (effective_sequences(frequencies) / 2) ** 2)
    smoothed = (1 - share) * frequencies + share * frequencies @ conditional
    odds = (1 - BACKGROUND_SHARE) * smoothed / background + BACKGROUND_SHARE
    log_odds = np.log2(odds) * frequencies.any(1, keepdims=True)
    return Profile(frequencies.astype(np.float32), log_odds.astype(np.float32))


def is_deep(profile: Profile | None) -> bool:
    known = () if profile is None else profile.frequencies[profile.frequencies.any(1)]
    return len(known) > 0 and effective_sequences(np.array(known, np.float32)) >= FEWEST_EFFECTIVE


def with_profile_of(protein: P, master: Protein) -> P | None:
    """None if `master` is another protein. Residues that it lacks get zeros."""
    assert master.profile
    if (pairs := match_residues(protein.sequence, master.sequence)) is None:
        return None
    arrays = np.zeros((2, len(protein), 20), np.float32)
    arrays[:, pairs[:, 0]] = np.array([master.profile.frequencies, master.profile.log_odds])[
        :, pairs[:, 1]
    ]
    return replace(protein, profile=Profile(*arrays))
