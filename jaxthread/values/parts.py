"""A part of a query as a protein of its own, and alignments carried between it and the whole."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Int

from jaxthread.values.alignment import Alignment
from jaxthread.values.proteins import Profile, Protein

Residues = Int[np.ndarray, " member"]
"""Positions in the whole, rising. They need not be continuous."""


def part_of(query: Protein, residues: Residues) -> Protein:
    if len(residues) == len(query):
        return query
    profile = query.profile
    return Protein(
        name=query.name,
        sequence="".join(query.sequence[i] for i in residues),
        profile=profile and Profile(profile.frequencies[residues], profile.log_odds[residues]),
        distances=query.distances and query.distances.among(residues),
    )


def unaligned(alignment: Alignment) -> Alignment:
    return replace(alignment, pairs=alignment.pairs[:0], confidence=alignment.confidence[:0])


def in_part(alignment: Alignment, part: Protein, residues: Residues) -> Alignment:
    kept = np.isin(alignment.pairs[:, 0], residues)
    rows, columns = alignment.pairs[kept].T
    pairs = np.column_stack([np.searchsorted(residues, rows), columns])
    return replace(
        alignment, query=part, pairs=pairs, confidence=alignment.confidence[kept], probable=None
    )


def in_whole(alignment: Alignment, query: Protein, residues: Residues) -> Alignment:
    rows, columns = alignment.pairs.T
    if (probable := alignment.probable) is not None:
        row, column = np.divmod(probable[0], len(alignment.template))
        probable = (residues[row] * len(alignment.template) + column).astype(np.int32), probable[1]
    return replace(
        alignment,
        query=query,
        pairs=np.column_stack([residues[rows], columns]),
        expected_tm=alignment.expected_tm * len(residues) / len(query),
        probable=probable,
    )


def covered_domains(alignment: Alignment, domains: Sequence[Residues]) -> tuple[int, ...]:
    """Which it is a template for, counted from 0: that of most matches, and any it half covers."""
    weights = np.zeros(len(alignment.query))
    weights[alignment.pairs[:, 0]] = alignment.confidence
    sums = [weights[domain].sum() for domain in domains]
    return tuple(
        number
        for number, (domain, total) in enumerate(zip(domains, sums, strict=True))
        if total > 0 and (total == max(sums) or total > min(0.3 * len(domain), 0.5 * max(sums)))
    )
