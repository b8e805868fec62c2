"""Exchanging a database's bare traces for their full entries, where a model is to be built."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import gemmi
import numpy as np
from cachetools import TTLCache

from jaxthread.io.addresses import ENTRIES, mirrored
from jaxthread.io.alignments import one_word
from jaxthread.io.entries import cached_path, entry_file
from jaxthread.io.identifiers import Reference, parse_reference
from jaxthread.io.locations import is_offline
from jaxthread.io.structure import read_chains
from jaxthread.library.ranking import for_modelling
from jaxthread.values.alignment import Alignment
from jaxthread.values.errors import InputError, Unreachable
from jaxthread.values.hit import Hit
from jaxthread.values.numbering import match_residues
from jaxthread.values.proteins import Template

A = TypeVar("A", bound=Alignment)
H = TypeVar("H", bound=Hit)

LEAST_SHARED = 0.9
MOST_DEVIATION = 1.0
"""In angstroms. Beyond it, the stored trace is some other structure under the entry's name."""

silent_servers: TTLCache[str, str] = TTLCache(8, 600)
"""So that, with no network, a run of many queries waits only now and then."""

log = logging.getLogger(__name__)


def chains_of(reference: Reference) -> list[Template]:
    server = mirrored(ENTRIES[reference.archive])
    if (cause := silent_servers.get(server)) and not cached_path(reference).is_file():
        raise Unreachable(cause)
    try:
        return read_chains(entry_file(reference))
    except Unreachable:
        if not is_offline():
            silent_servers[server] = "its server did not answer a moment ago"
        raise


def chain_like(trace: Template, chains: Sequence[Template]) -> tuple[Template, np.ndarray]:
    """With the index in it of each of the trace's residues, or -1."""
    for chain in sorted(chains, key=lambda chain: chain.chain != trace.chain):
        pairs = match_residues(trace.sequence, chain.sequence)
        if pairs is None or len(pairs) < LEAST_SHARED * len(trace):
            continue
        fixed, loose = (
            [gemmi.Position(*point) for point in one.alpha_carbons[side].tolist()]
            for one, side in zip((trace, chain), pairs.T, strict=True)
        )
        if gemmi.superpose_positions(fixed, loose).rmsd <= MOST_DEVIATION:
            places = np.full(len(trace), -1)
            places[pairs[:, 0]] = pairs[:, 1]
            return chain, places
    raise InputError("none of its chains is the one that is stored")


def moved_onto(alignment: A, template: Template, places: np.ndarray) -> A:
    """Residues that only the full entry shows to be of low pLDDT lose their partners."""
    places = np.where(template.trusted()[places], places, -1)
    pairs = np.column_stack([alignment.pairs[:, 0], places[alignment.pairs[:, 1]]])
    kept, probable = pairs[:, 1] >= 0, alignment.probable
    if probable is not None:
        rows, columns = np.divmod(probable[0], len(places))
        there = places[columns] >= 0
        probable = (rows * len(template) + places[columns])[there], probable[1][there]
    moved = replace(alignment, template=template, probable=probable)
    return replace(moved, pairs=pairs[kept], confidence=alignment.confidence[kept])


def completed(alignment: A, mask_plddt: bool | None = None) -> A:
    """The same alignment to the full entry. If that cannot be had, it says so and stays."""
    trace = alignment.template
    if not (reference := parse_reference(trace.reference or "")):
        return alignment
    try:
        full, places = chain_like(trace, chains_of(reference))
    except (InputError, OSError) as error:
        log.warning(
            "%s: building on its stored C-alphas, with none of its side chains, ligands or "
            "residue numbers, since %s could not be used (%s)",
            *(one_word(trace.name), reference, error),
        )
        return alignment
    full = replace(full, name=trace.name, description=trace.description or full.description)
    return moved_onto(alignment, full.with_masking(mask_plddt), places)


def completed_hits(hits: Sequence[H], mask_plddt: bool | None = None) -> tuple[list[H], bool]:
    """With full entries for those that a model is built on, and whether all could be had.

    None of the results names an entry any more, so nothing is asked for twice.
    """
    chosen = {one: completed(one, mask_plddt) for one in for_modelling(hits)}

    def settled(one: Alignment) -> Alignment:
        return replace(one, template=replace(one.template, reference=None))

    found = [replace(h, alignment=settled(chosen.get(h.alignment, h.alignment))) for h in hits]
    return found, not any(one.template.reference for one in chosen.values())
