"""Copies of the model, placed as a template's homo-oligomer has its own."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from jaxthread.modelling.sites import CLASH, Body, Match, Points, Residues, Unfit
from jaxthread.values.carried import Assembly, Bound
from jaxthread.values.surroundings import CONTACT, MOST_COPIES, Motion, Surroundings, moved

TRACE_CONTACT = 8.0
"""In place of `CONTACT`, for a template of C-alphas alone."""
MARGIN = 8.0
"""The residues within this of the interface are superposed with it, in angstroms."""
MOST_OFFSET = 3.0
"""A residue of the interface is covered if the model's lies within this of it."""
LEAST_COVERED = 0.7
CROSSING = 2.5
"""Two chains whose C-alphas come this near run through each other."""
MOST_CROSSING = 0.05
"""Of the residues whose predicted lDDT is `SURE` or more."""
SURE = 50
MOST_RESIDUES = 20_000


def met_by_copies(body: Body, motions: Sequence[Motion], within: float) -> Residues:
    """The residues that are so near to a copy. Moving the chain back is moving the copy to it."""
    near = np.zeros(len(body.positions), bool)
    for motion in motions:
        back = moved(body.positions, np.linalg.inv(motion))
        near |= np.isfinite(body.tree.query(back, distance_upper_bound=within)[0])
    return np.unique(body.residues[near])


def check_oligomer(found: Surroundings, length: int) -> None:
    if not found.copies:
        raise Unfit("its file names no biological assembly")
    if found.partners:
        raise Unfit("it has other proteins in it")
    if found.copies == 1:
        raise Unfit("it is a monomer")
    if found.copies > MOST_COPIES or found.copies * length > MOST_RESIDUES:
        raise Unfit(f"it is past the limits of {MOST_COPIES} chains and {MOST_RESIDUES:,} residues")


def ligands_of_copies(
    model: Body, motions: Sequence[Motion], bound: Sequence[Bound]
) -> tuple[tuple[Bound, ...], ...]:
    """Less those that another copy, or its ligand, is in the way of."""

    def is_clear(points: Points) -> bool:
        least = CLASH if len(points) > 1 else 1.5  # another copy may be bonded to an ion
        backs = (moved(points, np.linalg.inv(motion)) for motion in motions[1:])
        return not any(len(model.pairs(back, least)) for back in backs)

    clear, taken = [one for one in bound if is_clear(one.positions)], np.zeros((0, 3))
    found = []
    for motion in motions:
        copies = (replace(one, positions=moved(one.positions, motion)) for one in clear)
        found.append(tuple(one for one in copies if (cdist(one.positions, taken) > CLASH).all()))
        taken = np.concatenate([taken, *(one.positions for one in found[-1])])
    return tuple(found)


def assembled(match: Match, found: Surroundings, bound: Sequence[Bound]) -> Assembly:
    """Or else `Unfit`."""
    model, chain = match.model, match.alignment.template
    check_oligomer(found, len(model.chain))
    match.check_likely()
    contact = TRACE_CONTACT if chain.atoms is None else CONTACT
    interface = met_by_copies(match.template, found.motions, contact)
    if len(interface) < 3:
        raise Unfit("its chains hardly touch")
    covered = aligned = match.aligned(interface)
    if len(aligned) >= 3:
        around = match.aligned(match.template.near(chain.alpha_carbons[aligned], MARGIN))
        onto, offsets = match.fit(around)
        covered = np.intersect1d(aligned, around[offsets <= MOST_OFFSET])
    if len(covered) < LEAST_COVERED * len(interface):
        raise Unfit(f"the model covers {len(covered)} of its interface's {len(interface)} residues")
    motions = [onto @ motion @ np.linalg.inv(onto) for motion in found.motions]
    sure = np.flatnonzero(np.asarray(model.chain.plddt) >= SURE)
    crossing = met_by_copies(Body(replace(model.chain, atoms=None)), motions, CROSSING)
    if (count := len(np.intersect1d(crossing, sure))) > MOST_CROSSING * len(sure):
        raise Unfit(f"{count} residues of the model would run through its copies")
    every = (np.eye(4), *motions)
    return Assembly(
        match.name,
        every,
        ligands_of_copies(model, every, bound),
        match.partners[aligned],
        float(match.identical[interface].mean()),
        len(met_by_copies(model, motions, CLASH)),
    )
