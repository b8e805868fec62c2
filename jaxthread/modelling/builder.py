"""From alignments to a backbone. Each body is folded as if it were alone, and then they are strung.

A body is a group of domains whose arrangement is known, from a template or from the distogram.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from jaxthread.aligners.domains import bodies, contacts_of, split
from jaxthread.aligners.ndthreader import NdthreaderAligner
from jaxthread.aligners.permutants import pieces
from jaxthread.modelling import doubt
from jaxthread.modelling.backbone import SPANS, Chain, build_backbone, with_phantoms
from jaxthread.modelling.folding import Links, fold, starting_traces
from jaxthread.modelling.placing import strung
from jaxthread.modelling.restraining import Restrainer, coil_torsions, disulfides, follow, rejoined
from jaxthread.modelling.superposition import superposed
from jaxthread.nets.restraints import Restraints
from jaxthread.runtime.padding import pad, padded_size
from jaxthread.values.alignment import Alignment
from jaxthread.values.model import Domain, Model
from jaxthread.values.parts import Residues, covered_domains, in_part, part_of, unaligned
from jaxthread.values.proteins import Protein

CIS_SPAN = (2.6, 3.3)
LOOSE_FIRMNESS = 0.3


class Body(NamedTuple):
    """All but `residues` are counted within it."""

    residues: Residues
    trace: Float[np.ndarray, "member 3"]
    restraints: Restraints
    cis: Bool[np.ndarray, " member+1"]
    partners: Int[np.ndarray, " member"]
    identity: float

    def lddt_features(self, trace: np.ndarray) -> np.ndarray:
        return doubt.lddt_features(trace, self.restraints, self.identity)


def cis_peptides(alignment: Alignment) -> Bool[np.ndarray, " residue+1"]:
    """For the bond before each residue: the template's, if the query's residue can be cis too."""
    pairs, query = alignment.pairs, alignment.query
    steps = np.linalg.norm(np.diff(alignment.template.alpha_carbons[pairs[:, 1]], axis=0), axis=1)
    short = (np.diff(pairs, axis=0) == 1).all(1) & (steps > CIS_SPAN[0]) & (steps < CIS_SPAN[1])
    able = query.identical(alignment.template, pairs) | np.array(
        [query.sequence[i] == "P" for i in pairs[:, 0]], bool
    )
    return np.isin(np.arange(len(query) + 1), pairs[1:, 0][short & able[1:]])


def backbone_of(
    sequence: str, folded: Sequence[Body], seed: int
) -> Float[np.ndarray, "residue 5 3"]:
    length, size, letters = len(sequence), padded_size(len(sequence)), np.array(list(sequence))
    firmness, torsions = np.full(length, LOOSE_FIRMNESS, np.float32), coil_torsions(sequence)
    cis, partners = np.zeros(size + 1, bool), np.arange(size, dtype=np.int32)
    for body in folded:
        own = body.residues
        firmness[own] = 0.7 * np.exp(1.2 * body.lddt_features(body.trace)[:, 0])
        cis[own], partners[own] = body.cis[:-1], own[body.partners]
        for whole, part in zip(torsions, body.restraints.torsions, strict=True):
            whole[own] = part[: len(own)]
    trace = strung(length, [(body.residues, body.trace) for body in folded], seed)
    masks = (one.astype(np.float32) for one in (letters != "", letters != "G", letters != "P"))
    mask, has_beta, is_donor = (pad(one, size) for one in masks)
    torsions = jax.tree.map(lambda a: pad(a, size), torsions)
    chain = Chain(mask, has_beta, is_donor, pad(firmness, size), torsions, cis, partners)
    ends = pad(with_phantoms(trace).astype(np.float32), size + 2)
    return np.array(build_backbone(ends, chain), np.float64)[:length]


class Builder:
    def __init__(self, reader: NdthreaderAligner) -> None:
        """`reader` predicts the query's distogram, and has often done so already."""
        self.reader, self.restrain = reader, Restrainer(reader.weights)

    def folded(self, query: Protein, residues: Residues, on: list[Alignment], seed: int) -> Body:
        """`on` are alignments of the whole query, the first of which may have no pairs here."""
        part, count = part_of(query, residues), len(residues)
        inputs = self.reader.encode_queries([part])[0].distances
        assert inputs
        alignments = rejoined([in_part(one, part, residues) for one in on])
        restraints, size = self.restrain(inputs, alignments), len(inputs.distogram)
        obeyed = restraints
        for alignment in reversed([one for one in alignments if one.is_given]):
            obeyed = follow(obeyed, alignment)
        joined = np.diff(residues) == 1
        cis = cis_peptides(alignments[0]) & np.pad(joined, 1)
        partners = disulfides(part.sequence, inputs.distogram)
        links = Links(
            pad((joined * SPANS[cis[1:-1].astype(int)]).astype(np.float32), size - 1),
            np.append(partners, range(count, size)).astype(np.int32),
            pad(np.ones(count, np.float32), size),
        )
        starts = starting_traces(alignments, obeyed.centres[:count, :count], seed)
        starts = np.array([pad(start, size) for start in starts], np.float32)
        trace = np.asarray(fold(starts, obeyed, links))[:count]
        identity = max(one.identity * len(one.pairs) for one in alignments) / count
        return Body(residues, trace, restraints, cis, partners, identity)

    def backbone(self, alignments: Sequence[Alignment], seed: int) -> tuple[Model, list[Body]]:
        """With no estimate of its errors yet."""
        query, searched = alignments[0].query, alignments[0].domains
        if searched is None:
            alignments = [*pieces(self.reader, alignments[0]), *alignments[1:]]
        (encoded,) = self.reader.encode_queries([query])
        contacts = contacts_of(self.reader, query, alignments)
        domains = split(contacts) if searched is None else searched
        covered = [covered_domains(one, domains) for one in alignments]

        def templates_of(members: Residues) -> list[Alignment]:
            inside = {number for number, domain in enumerate(domains) if domain[0] in members}
            return [one for one, own in zip(alignments, covered, strict=True) if inside & {*own}]

        first = alignments[0]
        folded = [
            self.folded(query, members, templates_of(members) or [unaligned(first)], seed)
            for members in bodies(domains, contacts, alignments)
        ]
        atoms = backbone_of(query.sequence, folded, seed)
        if len(first.pairs):
            rows, columns = first.pairs.T
            onto = atoms[rows, 1], first.template.alpha_carbons[columns], first.confidence**2
            atoms = superposed(atoms.reshape(-1, 3), *onto).reshape(atoms.shape)
        atoms[np.array(list(query.sequence)) == "G", -1] = np.nan
        names = [dict.fromkeys(one.template.name for one in templates_of(d)) for d in domains]
        ties = [np.c_[body.residues, body.residues[body.partners]].tolist() for body in folded]
        model = Model(
            query.sequence,
            atoms,
            np.full(len(query), doubt.LOOSE_LDDT),
            tuple(alignments),
            domains=tuple(map(Domain, domains, map(tuple, names))),
            disorder=None if encoded.disorder is None else encoded.disorder[: len(query)],
            disulfides=tuple((a, b) for some in ties for a, b in some if a < b),
        )
        return model, folded

    def build(self, alignments: Sequence[Alignment], seed: int = 0) -> Model:
        (model, folded), weights = self.backbone(alignments, seed), self.reader.weights
        confidence, errors = model.confidence.copy(), doubt.unknown_errors(len(model.sequence))
        for body in folded:
            own, trace = body.residues, model.alpha_carbons[body.residues]
            confidence[own] = doubt.predicted_lddt(body.lddt_features(trace), weights.lddt)
            features = doubt.error_features(trace, body.restraints, confidence[own])
            errors[np.ix_(own, own)] = doubt.predicted_errors(features, weights.pae)
        np.fill_diagonal(errors, 0)
        return replace(model, confidence=confidence, pae=errors)
