"""From alignments to atoms: restraints, a trace that fits them, a backbone, and its lDDT."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import numpy as np
from jaxtyping import Bool, Float

from jaxthread.aligners.compiled import apply_to_one
from jaxthread.aligners.ndthreader import NdthreaderAligner
from jaxthread.features.aligned_template import (
    AlignedTemplate,
    Pairing,
    aligned_template,
    torsions_of,
)
from jaxthread.features.inputs import Evidence, structure_arrays
from jaxthread.modelling.backbone import SPANS, Chain, build_backbone, with_phantoms
from jaxthread.modelling.folding import fold, starting_traces
from jaxthread.modelling.measures import LDDT_CUTS, LDDT_RADIUS, distance_matrix
from jaxthread.modelling.superposition import superposed
from jaxthread.nets.restraints import RestraintNet, Restraints, Torsions
from jaxthread.runtime import programs
from jaxthread.runtime.devices import Replicated
from jaxthread.runtime.padding import pad, padded_size
from jaxthread.values.alignment import Alignment
from jaxthread.values.calibration import around, linear, sigmoid
from jaxthread.values.model import Model

CIS_SPAN = (2.6, 3.3)


carry = programs.kept()(aligned_template)


def carried(alignment: Alignment, query: Evidence) -> AlignedTemplate:
    template, (rows, columns) = alignment.template, alignment.pairs.T
    size, count = padded_size(len(template)), len(query.residues)
    partners, confidence = np.full(count, -1, np.int32), np.zeros(count, np.float32)
    partners[rows], confidence[rows] = columns, alignment.confidence
    pairing = Pairing(partners, confidence, np.float32(alignment.probability))
    arrays = structure_arrays(template, size), pad(torsions_of(template), size)
    return carry(query.residues, query.length, *arrays, pairing)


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


def cis_peptides(alignment: Alignment) -> Bool[np.ndarray, " residue+1"]:
    """For the bond before each residue: the template's, if the query's residue can be cis too."""
    pairs, query = alignment.pairs, alignment.query
    steps = np.linalg.norm(np.diff(alignment.template.alpha_carbons[pairs[:, 1]], axis=0), axis=1)
    short = (np.diff(pairs, axis=0) == 1).all(1) & (steps > CIS_SPAN[0]) & (steps < CIS_SPAN[1])
    able = query.identical(alignment.template, pairs) | np.array(
        [query.sequence[i] == "P" for i in pairs[:, 0]], bool
    )
    return np.isin(np.arange(len(query) + 1), pairs[1:, 0][short & able[1:]])


def lddt_features(
    trace: np.ndarray, restraints: Restraints
) -> Float[np.ndarray, "residue feature"]:
    """From the lDDT that the trace would score if the true distances followed the restraints."""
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
    log_odds = np.log(expected / (1 - expected))
    features = [log_odds, 1, around(log_odds, 3), log_odds.mean(), np.log((counts + 5) / 50)]
    return np.column_stack(np.broadcast_arrays(*features))


class Builder:
    def __init__(self, reader: NdthreaderAligner) -> None:
        """`reader` predicts the query's distogram, and has often done so already."""
        config, variables = reader.weights.network("restraints")
        self.reader, self.model, self.variables = (
            reader,
            RestraintNet(config),
            Replicated(variables),
        )

    def restraints(self, alignments: Sequence[Alignment]) -> Restraints:
        first = alignments[0]
        (query,) = self.reader.encode_queries([first.query])

        def from_one(alignment: Alignment) -> Restraints:
            assert query.distances
            inputs = query.distances, carried(alignment, query.distances.evidence)
            found: Restraints = jax.device_get(
                apply_to_one(self.model, "__call__", self.variables.here(), *inputs)
            )
            return found

        if len(alignments) == 1:
            return from_one(first)
        nothing = replace(first, pairs=first.pairs[:0], confidence=first.confidence[:0])
        return combine(list(map(from_one, alignments)), from_one(nothing))

    def atoms(self, alignments: Sequence[Alignment], seed: int) -> tuple[np.ndarray, np.ndarray]:
        """[residue, atom, 3] in the first template's frame, and the features for its lDDT."""
        first, restraints = alignments[0], self.restraints(alignments)
        sequence = np.array(list(first.query.sequence))
        length, size = len(sequence), len(restraints.centres)
        mask, cis = pad(np.ones(length, np.float32), size), pad(cis_peptides(first), size + 1)
        starts = starting_traces(alignments, restraints.centres[:length, :length], seed)
        starts = np.array([pad(start, size) for start in starts], np.float32)
        trace = np.asarray(fold(starts, restraints, SPANS[cis[1:-1].astype(int)], mask))[:length]

        firmness = 0.7 * np.exp(1.2 * lddt_features(trace, restraints)[:, 0])
        has_beta, is_donor = (mask * pad(sequence != letter, size) for letter in "GP")
        chain = Chain(mask, has_beta, is_donor, pad(firmness, size), restraints.torsions, cis)
        built = build_backbone(pad(with_phantoms(trace), size + 2), chain)
        atoms: np.ndarray = np.array(built, dtype=np.float64)[:length]
        if len(first.pairs):
            rows, columns = first.pairs.T
            onto = atoms[rows, 1], first.template.alpha_carbons[columns], first.confidence**2
            atoms = superposed(atoms.reshape(-1, 3), *onto).reshape(atoms.shape)
        return atoms, lddt_features(atoms[:, 1], restraints)

    def build(self, alignments: Sequence[Alignment], seed: int = 0) -> Model:
        atoms, features = self.atoms(alignments, seed)
        sequence = alignments[0].query.sequence
        atoms[np.array(list(sequence)) == "G", -1] = np.nan
        return Model(
            sequence, atoms, sigmoid(linear(features, self.reader.weights.lddt)), tuple(alignments)
        )
