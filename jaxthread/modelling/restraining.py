"""From a folded body's alignments to its restraints."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import numpy as np
from jaxtyping import Float, Int

from jaxthread.aligners.compiled import apply_to_one
from jaxthread.features.aligned_template import (
    AlignedTemplate,
    Pairing,
    aligned_template,
    torsions_of,
)
from jaxthread.features.inputs import DistanceInputs, Evidence, stack, structure_arrays
from jaxthread.io.weights import Weights
from jaxthread.modelling.measures import distance_matrix
from jaxthread.nets.restraints import BASINS, MOST_COUNTED, RestraintNet, Restraints, Torsions
from jaxthread.runtime import programs
from jaxthread.runtime.devices import Replicated
from jaxthread.runtime.padding import pad, padded_size
from jaxthread.values.alignment import Alignment
from jaxthread.values.parts import unaligned

MOST_CELLS = 6_000_000
"""Of all templates' maps together. A body of over 1,024 residues has room for fewer than 4."""
GIVEN_SCALE = 0.3
DISULFIDE = 0.12
"""The least probability, for two cysteines, that their C-betas lie within 5 angstroms."""

carry = programs.kept()(aligned_template)


def rejoined(alignments: Sequence[Alignment]) -> list[Alignment]:
    """A circular permutant's two pieces as one, whose template residues do not all rise."""
    joined: list[Alignment] = []
    for new in alignments:
        for number, old in enumerate(joined):
            pairs = np.vstack([old.pairs, new.pairs])
            apart = all(len(np.unique(side)) == len(pairs) for side in pairs.T)
            same = old.template.fingerprint == new.template.fingerprint
            if same and old.score == new.score and apart:
                order, both = pairs[:, 0].argsort(), np.append(old.confidence, new.confidence)
                joined[number] = replace(old, pairs=pairs[order], confidence=both[order])
                break
        else:
            joined.append(new)
    return joined


def carried(alignment: Alignment, query: Evidence) -> AlignedTemplate:
    template, (rows, columns) = alignment.template, alignment.pairs.T
    size, count = padded_size(len(template)), len(query.residues)
    partners, confidence = np.full(count, -1, np.int32), np.zeros(count, np.float32)
    partners[rows], confidence[rows] = columns, alignment.confidence
    pairing = Pairing(partners, confidence, np.float32(alignment.probability))
    arrays = structure_arrays(template, size), pad(torsions_of(template), size)
    return carry(query.residues, query.length, *arrays, pairing)


def follow(restraints: Restraints, alignment: Alignment) -> Restraints:
    """Whatever the network makes of it."""
    rows, columns = alignment.pairs.T
    cells, centres, scales = np.ix_(rows, rows), restraints.centres.copy(), restraints.scales.copy()
    copied = distance_matrix(alignment.template.alpha_carbons[columns])
    # The network's doubt still counts towards the confidence, as the model's misfit to it.
    centres[cells], scales[cells] = copied, scales[cells].clip(max=GIVEN_SCALE)
    return restraints._replace(centres=centres, scales=scales)


def disulfides(sequence: str, distogram: np.ndarray) -> Int[np.ndarray, " residue"]:
    """Each cysteine's partner, the likeliest pairs first. Any other residue is its own."""
    partners, cysteines = np.arange(len(sequence)), np.flatnonzero(np.array(list(sequence)) == "C")
    chances = distogram[np.ix_(cysteines, cysteines)][..., :2].sum(-1, np.float32)
    chances *= abs(cysteines - cysteines[:, None]) > 3
    while chances.max(initial=0) > DISULFIDE:
        pair = np.array(np.unravel_index(chances.argmax(), chances.shape))
        partners[cysteines[pair]] = cysteines[pair[::-1]]
        chances[pair] = chances[:, pair] = 0
    return partners


def coil_torsions(sequence: str) -> Torsions:
    """Mostly extended. Proline keeps its phi, and glycine alone may take the last basins."""
    letters, (phi, psi) = np.array(list(sequence))[:, None], np.degrees(BASINS).T
    weights: Float[np.ndarray, "residue basin"] = np.where((phi < 0) & (psi > 100), 1, 0.15) * (
        np.where(letters == "P", abs(phi + 70) < 12, (phi < 60) | (letters == "G")) + 1e-4
    )
    shares = (weights / weights.sum(1, keepdims=True)).astype(np.float32)
    return Torsions(np.log(shares), np.full((*shares.shape, 2), 20, np.float32))


def combine(each: Sequence[Restraints], alone: Restraints) -> Restraints:
    """A product of experts. `alone` is the prediction with no template.

    Every expert has seen the query's distogram, so that is divided out of all but one. The
    templates often share their errors, so the result is no surer than the surest of them.
    """
    precisions = np.array([one.scales for one in each]) ** -2
    shares = precisions / precisions.sum(0)
    repeated = (len(each) - 1) * np.minimum(alone.scales**-2, precisions.min(0))
    centres = (precisions * [one.centres for one in each]).sum(0) - repeated * alone.centres
    by_residue = np.diagonal(shares, 3, 1, 2)
    by_residue = np.pad(by_residue, [(0, 0), (1, 2)], "edge")[..., None]
    weights = (by_residue * np.exp([one.torsions.log_weights for one in each])).sum(0)
    return Restraints(
        centres / (precisions.sum(0) - repeated),
        (shares * precisions).sum(0) ** -0.5,
        (shares[:, :, None] * [one.directions for one in each]).sum(0),
        Torsions(
            np.log(weights + 1e-30),
            (by_residue[..., None] * [one.torsions.concentrations for one in each]).sum(0),
        ),
    )


class Restrainer:
    def __init__(self, weights: Weights) -> None:
        config, variables = weights.network("restraints")
        self.model, self.variables = RestraintNet(config), Replicated(variables)

    def __call__(self, query: DistanceInputs, alignments: Sequence[Alignment]) -> Restraints:
        """There must be an alignment, though it may have no pairs. The first count most.

        A network that has not learnt to judge between templates reads one at a time.
        """
        if len(alignments) > 1 and not self.model.config.judge_width:
            each = [self.at_once(query, [one]) for one in (*alignments, unaligned(alignments[0]))]
            return combine(each[:-1], each[-1])
        return self.at_once(query, alignments)

    def at_once(self, query: DistanceInputs, alignments: Sequence[Alignment]) -> Restraints:
        room = max(1, MOST_CELLS // len(query.distogram) ** 2)
        each = jax.device_get([carried(one, query.evidence) for one in alignments[:room]])
        # One template, or a multiple of four: each count is compiled by itself.
        spare = 0 if len(each) == 1 else min(-len(each) % MOST_COUNTED, room - len(each))
        each += [jax.tree.map(np.zeros_like, each[0])] * spare
        found: Restraints = jax.device_get(
            apply_to_one(self.model, "__call__", self.variables.here(), query, stack(each))
        )
        return found
