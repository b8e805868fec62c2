"""Splitting a query into domains, by its predicted contacts and those of its templates."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from jaxthread.aligners.pairing import LIKELY, Aligner
from jaxthread.values.alignment import Alignment
from jaxthread.values.distances import CONTACT_BINS
from jaxthread.values.numbering import runs_of
from jaxthread.values.parts import Residues, covered_domains, part_of
from jaxthread.values.proteins import Protein

LONG_RANGE = 8
"""Nearer residues touch in any chain, and say nothing of its domains."""
FAINT, CLEAR = 0.25, 0.3
"""A less probable contact is not counted; and does not show that a stretch is folded."""
LEAST_GRIP, FIRM_GRIP = 0.05, 0.5
"""Of a folded stretch, and of a domain's end, which may lose up to `MOST_TRIMMED` residues."""
MOST_TRIMMED = 12
LOOSE_END, LOOSE_LOOP, ISLAND = 10, 25, 20
"""The shortest end and loop that are left out of a domain, and the shortest piece that is not."""
POSSIBLE = 0.2
"""A template of this probability is far more often right than a coil would be."""
READ_AGAIN = 45
SMALLEST = 35
"""No cut leaves fewer residues than this on one side."""
WEAKEST_CUT = 0.12
"""Two parts are one domain if the shares of their contacts that join them add up to more."""
PER_CUT = 8
"""The chain counts as so many contacts where it is cut, so that sparse maps are left whole."""
INTERFACE = 12
"""So many expected contacts hold two pieces together, as do so many residues on one template."""
FEWEST_BETWEEN, HINGE = 0.03, 15
"""So many contacts for each residue of the smaller tell how two domains lie, if they are made so
far along the chain from where the two join."""


class Contacts(NamedTuple):
    """What holds the query together."""

    strengths: Float[np.ndarray, "residue residue"]
    grip: Float[np.ndarray, " residue"]
    """The mean number of clear contacts around each residue; 1 or more where a template fits."""


def support(alignment: Alignment) -> Float[np.ndarray, " query"]:
    """How surely each residue lies as its partner in the template does."""
    found = np.zeros(len(alignment.query))
    found[alignment.pairs[:, 0]] = alignment.confidence
    return found * (alignment.is_given or alignment.probability >= POSSIBLE)


def predicted_contacts(reader: Aligner, protein: Protein) -> Contacts:
    (query,), length = reader.encode_queries([protein]), len(protein)
    near = query.distances.distogram[:length, :length, : CONTACT_BINS + 2].sum(-1, np.float32)
    strengths = np.triu(near * (near > FAINT), LONG_RANGE)
    touching = np.triu(near * (near > CLEAR), LONG_RANGE)
    grip = uniform_filter1d(touching.sum(0) + touching.sum(1), 9)
    if query.disorder is not None:
        grip *= uniform_filter1d(query.disorder[:length], 5) < 0.5
    return Contacts(strengths, grip)


def contacts_of(reader: Aligner, protein: Protein, alignments: Sequence[Alignment]) -> Contacts:
    """`reader` predicts distograms. In a long chain a hard domain's contacts fade, so each long
    stretch that seems loose is read again by itself."""
    strengths, grip = predicted_contacts(reader, protein)
    for alignment in alignments:
        sure, (rows, columns) = support(alignment), alignment.pairs.T
        grip = np.maximum(grip, fits := uniform_filter1d(sure, 5) > 0.25)
        close = KDTree(alignment.template.alpha_carbons[columns]).query_pairs(
            9, output_type="ndarray"
        )
        i, j = rows[close].T
        strengths[i, j] = np.maximum(strengths[i, j], sure[i] * sure[j] * (j - i >= LONG_RANGE))
        # A lone helix has no contacts, and yet a template may show that it is folded.
        strengths[rows, rows] = np.maximum(strengths[rows, rows], fits[rows] / 4)
    for run in runs_of(~ordered_by(grip)):
        if READ_AGAIN <= len(run) < len(protein):
            alone, own = (
                predicted_contacts(reader, part_of(protein, np.array(run))),
                slice(run.start, run.stop),
            )
            strengths[own, own] = np.maximum(strengths[own, own], alone.strengths)
            grip[own] = np.maximum(grip[own], alone.grip)
    return Contacts(strengths + strengths.T, grip)


def without_short(runs: Bool[np.ndarray, " residue"], at_end: int, inside: int) -> np.ndarray:
    kept = runs.copy()
    for run in runs_of(runs):
        kept[run] = len(run) >= (inside if run.start > 0 and run.stop < len(runs) else at_end)
    return kept


def ordered_by(grip: Float[np.ndarray, " residue"]) -> Bool[np.ndarray, " residue"]:
    ordered = ~without_short(grip <= LEAST_GRIP, LOOSE_END, LOOSE_LOOP)
    return without_short(ordered, min(ISLAND, len(grip)), ISLAND)


def bisected(strengths: Float[np.ndarray, "residue residue"], members: Residues) -> list[Residues]:
    """Cut out the stretch that is least bound to the rest (a normalised cut), and so on."""
    count = len(members)
    if count < 2 * SMALLEST:
        return [members]
    sums = np.pad(strengths[np.ix_(members, members)].cumsum(0, float).cumsum(1), (1, 0))
    own, corner, place = sums[-1] - sums[-1, :, None], sums.diagonal(), np.arange(count + 1)
    crossing = own - (corner + corner[:, None] - 2 * sums)
    sizes, inner = place - place[:, None], (place > 0) & (place < count)
    # A domain's two ends may clasp another, but a few residues are no such end.
    usable = ~inner | (np.minimum(place, count - place) >= ISLAND)
    allowed = (sizes >= SMALLEST) & (sizes <= count - SMALLEST) & usable & usable[:, None]
    crossing += PER_CUT * (1 + (inner & inner[:, None]))
    shares = crossing / own.clip(0.1) + crossing / (corner[-1] - own).clip(0.1)
    start, stop = np.unravel_index(np.where(allowed, shares, np.inf).argmin(), shares.shape)
    if shares[start, stop] > WEAKEST_CUT:
        return [members]
    sides = members[start:stop], np.delete(members, slice(start, stop))
    return [domain for side in sides for domain in bisected(strengths, side)]


def membership(parts: Sequence[Any], length: int) -> Float[np.ndarray, "part residue"]:
    each = [np.isin(np.arange(length), part) for part in parts]
    return np.array(each, np.float32).reshape(len(parts), length)


def bound_pieces(strengths: np.ndarray, own: Bool[np.ndarray, " residue"]) -> list[Residues]:
    """Its stretches, grouped as they touch, less those that next to nothing holds."""
    members = membership(runs_of(own), len(own))
    count, labels = connected_components(members @ strengths @ members.T > INTERFACE / 2)
    groups = [np.flatnonzero(members[labels == label].any(0)) for label in range(count)]
    return [
        group
        for group in groups
        if strengths[np.ix_(group, group)].sum() > min(2 * INTERFACE, len(own) / 4)
        and len(group) >= min(ISLAND, len(own) / 2)
    ]


def split(contacts: Contacts) -> tuple[Residues, ...]:
    """In the order of their first residues. Linkers and disordered ends belong to none."""
    length = len(contacts.grip)
    ordered = ordered_by(contacts.grip)
    if not ordered.any():
        return ()
    domains = []
    for members in bisected(contacts.strengths, np.flatnonzero(ordered)):
        own = np.isin(np.arange(length), members)
        for run in runs_of(own):
            # Where the chain goes on, what is weakly held is a linker, however short.
            for end in [run] * (run.start > 0) + [run[::-1]] * (run.stop < length):
                last = end[:MOST_TRIMMED]
                own[last] &= np.logical_or.accumulate(contacts.grip[last] > FIRM_GRIP)
        domains += bound_pieces(contacts.strengths, own)
    return tuple(sorted(domains, key=min))


def bodies(
    domains: Sequence[Residues], contacts: Contacts, alignments: Sequence[Alignment]
) -> list[Residues]:
    """The groups of domains whose arrangement is known, with the short linkers inside them.

    They follow each other along the chain: none lies inside another.
    """
    length = len(contacts.grip)
    members = membership(domains, length)
    smaller = np.minimum(members.sum(1), members.sum(1, keepdims=True))
    cores = members * (maximum_filter1d(members.sum(0) - members, 2 * HINGE + 1, axis=1) == 0)
    known = cores @ contacts.strengths @ cores.T > FEWEST_BETWEEN * smaller
    # A distogram that learnt from single domains draws a long chain's two ends together.
    known &= abs(np.arange(len(domains)) - np.arange(len(domains))[:, None]) == 1
    for alignment in (one for one in alignments if one.probability >= LIKELY):
        covered = np.isin(range(len(domains)), covered_domains(alignment, domains))
        covered &= members @ support(alignment) > INTERFACE
        known |= covered & covered[:, None]
    # What lies between two ends that are held together has little freedom, and goes with them.
    lasts = [max(domains[k][-1] for k in {n, *np.flatnonzero(row)}) for n, row in enumerate(known)]
    firsts = [n for n, domain in enumerate(domains) if domain[0] > max(lasts[:n], default=-1)]
    groups = [members[start:stop].sum(0) > 0 for start, stop in pairwise([*firsts, len(domains)])]
    free = members.sum(0) == 0
    for own in groups:
        for run in runs_of(~own):
            inside = run.start > 0 and run.stop < length
            own[run] = inside and len(run) < LOOSE_LOOP and free[run].all()
    return [np.flatnonzero(own) for own in groups]
