"""All-atom chains as the side-chain network's examples, with homologs for templates."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import parasail

from jaxthread.features import side_chains as sc
from jaxthread.io.structure import read_template, structure_files
from jaxthread.values.proteins import AMINO_ACIDS, residue_indices
from train.side_chains import Examples
from train.splits import superfamily
from train.structures import read_named
from train.tables import matched_positions, read_table

WORST_RESOLUTION = 3.0
GOOD_RESOLUTION = 2.1
FINE_RESOLUTION = 1.6
"""Bonds and angles are taken from chains of at least this."""
RELATED = 0.3
"""The identity, at a Smith-Waterman score of 100, that makes a chain a test target's relative."""
CANDIDATES = 24
TEMPLATES = 5

log = logging.getLogger(__name__)


class Chain(NamedTuple):
    row: dict[str, str]
    sequence: str
    atoms: np.ndarray

    @property
    def resolution(self) -> float:
        return float(self.row.get("resolution") or WORST_RESOLUTION)


def identity_and_pairs(query: str, template: str, least: int) -> tuple[float, np.ndarray]:
    """By Smith-Waterman; no pairs if its score is under `least`."""
    scoring = 11, 1, parasail.blosum62
    if parasail.sw_striped_16(query, template, *scoring).score < least:
        return 0, np.zeros((0, 2), int)
    found = parasail.sw_trace_striped_16(query, template, *scoring)
    ours, theirs = (np.array(list(row)) for row in (found.traceback.query, found.traceback.ref))
    columns = np.where(ours == "-", "D", np.where(theirs == "-", "I", "M"))
    starts = found.end_query + 1 - (ours != "-").sum(), found.end_ref + 1 - (theirs != "-").sum()
    return (ours == theirs).sum() / (columns == "M").sum(), matched_positions(columns) + starts


def usable_chains(folder: Path, table: Path, apart: Sequence[Path]) -> list[Chain]:
    rows = {
        row["id"]: row
        for row in read_table(table, "id", "split")
        if row["split"].lower() != "test"
        and row.get("method") != "NMR"
        and float(row.get("resolution") or 0) <= WORST_RESOLUTION
    }
    targets = [read_template(path).sequence for one in apart for path in structure_files(one)]
    chains = []
    for name, protein in read_named(folder, rows).items():
        atoms = sc.slotted(protein)
        whole = np.isfinite(atoms[:, : sc.CB]).all((1, 2))
        sequence = "".join(np.array(list(protein.sequence))[whole])
        if len(sequence) > sc.NEIGHBOURS and all(
            identity_and_pairs(sequence, target, 100)[0] < RELATED for target in targets
        ):
            chains.append(Chain(rows[name], sequence, atoms[whole]))
    log.info("%d chains of %d have backbones and no relative to keep apart", len(chains), len(rows))
    return chains


def usual_geometry(chains: Sequence[Chain]) -> np.ndarray:
    """From the median of each bond, angle and fixed torsion. An unknown residue is an alanine."""
    fine = [chain for chain in chains if chain.resolution <= FINE_RESOLUTION] or chains
    kinds = residue_indices("".join(chain.sequence for chain in fine))
    measured = sc.internal_coordinates(kinds, np.concatenate([chain.atoms for chain in fine]))
    geometry = np.zeros((len(sc.ATOM_NAMES), sc.OXT, 3), np.float32)
    geometry[:, sc.N], geometry[:, sc.C] = (-1.46, 0, 0), (0.55, 1.42, 0)
    for kind, slot in np.argwhere(sc.ATOM_NAMES[:-1, sc.CB : sc.OXT] != b"") + np.array([0, sc.CB]):
        own, path = measured[kinds == kind], sc.PATHS[kind, slot]
        values = own[:, slot].copy()
        for end in sc.CHI_ENDS[kind, sc.HAS_CHI[kind]]:
            if sc.PATHS[kind, end, 2] == path[2]:
                values[:, 2] -= own[:, end, 2]
        values = values[np.isfinite(values).all(1)]
        mean = np.angle(np.exp(1j * values[:, 2]).sum())
        values[:, 2] = mean + sc.wrapped(values[:, 2] - mean)
        geometry[kind, slot] = sc.placed(*geometry[kind, path], *np.median(values, 0))
    geometry[-1] = geometry[AMINO_ACIDS.index("A")]
    return geometry


def superfamilies(row: dict[str, str]) -> list[str]:
    return [superfamily(hit.split(":")[1]) for hit in row.get("domains", "").split()]


def homologs(chains: Sequence[Chain], starts: np.ndarray) -> tuple[list[int], list[np.ndarray]]:
    """Each pair's first chain, and for each of its residues the partner among all, or -1."""
    rng, groups = np.random.default_rng(0), defaultdict(list)
    labels = [[(c.row["split"], label) for label in superfamilies(c.row)] for c in chains]
    for index, own in enumerate(labels):
        for label in own:
            groups[label].append(index)
    owners, partners = [], []
    for index, chain in enumerate(chains):
        others = sorted({other for label in labels[index] for other in groups[label]} - {index})
        found = []
        for other in rng.permutation(others)[:CANDIDATES]:
            identity, pairs = identity_and_pairs(chain.sequence, chains[other].sequence, 70)
            if len(pairs) > len(chain.sequence) / 2:
                found.append(np.full(len(chain.sequence), -1, np.int32))
                found[-1][pairs[:, 0]] = starts[other] + pairs[:, 1]
                if identity > 0.9 and rng.random() < 0.75:  # Near copies are far too common.
                    found.pop()
        partners += found[:TEMPLATES]
        owners += [index] * len(found[:TEMPLATES])
    return owners, partners


def read_examples(folder: Path, table: Path, apart: Sequence[Path] = ()) -> Examples:
    """`apart` are folders of test structures, whose relatives are left out."""
    chains = usable_chains(folder, table, apart)
    kinds = residue_indices("".join(chain.sequence for chain in chains))
    starts = np.cumsum([0, *(len(chain.sequence) for chain in chains)])
    owners, partners = homologs(chains, starts)
    clusters = [chain.row.get("cluster") or chain.row["id"] for chain in chains]
    _, members, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    is_good = np.array([chain.resolution <= GOOD_RESOLUTION for chain in chains])
    trains = np.array([chain.row["split"].lower() == "train" for chain in chains])
    return Examples(
        geometry=usual_geometry([c for c, used in zip(chains, trains, strict=True) if used]),
        kinds=kinds,
        backbone=np.concatenate([chain.atoms[:, : sc.CB] for chain in chains]),
        chis=np.concatenate([sc.chis_of(residue_indices(c.sequence), c.atoms) for c in chains]),
        starts=starts,
        shares=trains * np.where(is_good, 1, 0.6) * sizes[members] ** -0.6,
        owners=np.array(owners, np.int32),
        partners=np.concatenate([np.zeros(0, np.int32), *partners]),
    )
