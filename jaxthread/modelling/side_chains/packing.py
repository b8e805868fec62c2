"""From a backbone to all the heavy atoms, of a model or of any chains."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations

import jax
import numpy as np
from jaxtyping import Float

from jaxthread.features import side_chains as sc
from jaxthread.io.backbone import with_backbone
from jaxthread.io.locations import SHIPPED
from jaxthread.io.packer import PackerWeights, read_packer
from jaxthread.modelling.ligands import bonds_of, side_chains_in
from jaxthread.modelling.side_chains.contacts import Obstacles, Scene, fitting
from jaxthread.modelling.side_chains.disulfides import CYSTEINE, Pair, disulfides
from jaxthread.modelling.side_chains.relaxation import relaxed
from jaxthread.modelling.side_chains.rotamers import likely_rotamers
from jaxthread.modelling.sites import Body, Match
from jaxthread.nets.packer import Packer
from jaxthread.runtime.padding import SIZES, pad, padded_size
from jaxthread.values.alignment import Alignment
from jaxthread.values.atoms import ATOM_NAMES
from jaxthread.values.model import ATOMS, Model
from jaxthread.values.proteins import Template, residue_indices

WEIGHTS = SHIPPED / "side_chains" / "packer.npz"
LEAST_CONFIDENCE = 0.2
"""Of a pair whose template residue serves as a hint."""
TRACE_ROUGHNESS = 0.7
"""Of a backbone that was built on bare C-alphas."""


@cache
def shipped() -> PackerWeights:
    weights = read_packer(WEIGHTS)
    return weights._replace(params=jax.device_put(weights.params))


def site_of(kinds: np.ndarray, backbone: np.ndarray, roughness: np.ndarray) -> sc.Site:
    """With no hints."""
    return sc.Site(
        kinds.astype(np.int32),
        backbone.astype(np.float32),
        sc.places_of(backbone),
        sc.neighbours_of(backbone),
        roughness.astype(np.float32),
        np.full(len(kinds), sc.NO_HINT, np.int32),
        np.full((len(kinds), sc.CHIS), np.nan, np.float32),
    )


def packed(
    site: sc.Site,
    ends: Float[np.ndarray, "residue 3"],
    freedom: Float[np.ndarray, " residue"],
    obstacles: Obstacles,
    bonded: Mapping[Pair, bool],
) -> tuple[Float[np.ndarray, "residue 15 3"], list[Pair]]:
    """The atoms, with NaN in the slots that a residue does not use, and the disulfides."""
    (config, params, geometry), length = shipped(), len(site.kinds)
    size = padded_size(
        length, (*SIZES, *(SIZES[-1] * n for n in range(2, length // SIZES[-1] + 2)))
    )
    found = likely_rotamers(
        Packer(config), params, geometry, sc.Site(*(pad(a, size) for a in site))
    )
    rotamers, scores, first_chis = (np.array(array)[:length] for array in found)
    held = obstacles.holders
    rotamers[held, 0], scores[held, 1:] = np.nan_to_num(site.hint_chis[held]), -np.inf
    bridges = dict(disulfides(geometry, site, first_chis, bonded))
    for pair, torsions in bridges.items():
        rotamers[pair, 0, 0], scores[pair, 1:] = torsions, -np.inf
    scene = Scene(site, ends, obstacles, np.array(list(bridges), int).reshape(-1, 2))
    atoms = relaxed(geometry, scene, fitting(geometry, scene, rotamers, scores), freedom, size)
    atoms[ATOM_NAMES[site.kinds] == b""] = np.nan
    return atoms, list(bridges)


def from_templates(
    site: sc.Site, alignments: Sequence[Alignment]
) -> tuple[sc.Site, dict[Pair, bool]]:
    """Each residue's best hint, and which cysteines the templates show to be bonded or free."""
    hint_kinds, hint_chis = site.hint_kinds.copy(), site.hint_chis.copy()
    best, bonded = np.zeros(len(hint_kinds)), dict[Pair, bool]()
    for alignment in alignments:
        sure = alignment.confidence >= LEAST_CONFIDENCE
        rows, columns = alignment.pairs[sure].T
        kinds = residue_indices(alignment.template.sequence)[columns]
        atoms, conserved = sc.slotted(alignment.template)[columns], kinds == site.kinds[rows]
        chis = sc.chis_of(kinds, atoms)
        worth = (1 + conserved) * (1 + np.isfinite(chis[:, 0])) * (0.2 + alignment.identity)
        better = (worth := worth * alignment.confidence[sure]) > best[rows]
        chosen = rows[better]
        best[chosen], hint_kinds[chosen], hint_chis[chosen] = (
            worth[better],
            kinds[better],
            chis[better],
        )
        for a, b in combinations(np.flatnonzero(conserved & (kinds == CYSTEINE)), 2):
            pair, gap = (
                (int(rows[a]), int(rows[b])),
                np.linalg.norm(atoms[a, sc.GAMMA] - atoms[b, sc.GAMMA]),
            )
            if np.isfinite(gap):
                bonded[pair] = bonded.get(pair, False) or bool(gap < sc.LONGEST_DISULFIDE)
    return site._replace(hint_kinds=hint_kinds, hint_chis=hint_chis), bonded


def ligands_of(model: Model, site: sc.Site) -> Obstacles:
    """Their holders are the conserved residues that are bonded to them in a template."""
    body, holders = Body(model.as_template()), set[int]()
    carried = {(ligand.template, ligand.label) for ligand in model.ligands}
    for match in (Match(alignment, body) for alignment in model.alignments):
        found = match.alignment.template.surroundings
        for ligand in found.ligands if found else ():
            if (match.name, ligand.label) in carried:
                holders.update(match.partners[side_chains_in(match, bonds_of(match, ligand))])
    copied = np.flatnonzero((site.hint_kinds == site.kinds) & np.isfinite(site.hint_chis[:, 0]))
    return Obstacles.of(
        np.vstack([np.zeros((0, 3)), *(ligand.positions for ligand in model.ligands)]),
        [element for ligand in model.ligands for element in ligand.elements],
    )._replace(holders=copied[np.isin(copied, list(holders))])


def with_all_atoms(model: Model) -> Model:
    """Side chains avoid its ligands. The backbone yields a little, and more where it is unsure."""
    backbone, doubt = model.atoms[:, : sc.CB], 1 - model.confidence
    site = site_of(residue_indices(model.sequence), backbone, (0.2 + 3 * doubt).clip(max=1.5))
    site, bonded = from_templates(site, model.alignments)
    ends, (_, alpha, carbon, oxygen) = np.full((len(backbone), 3), np.nan), backbone[-1]
    ends[-1] = sc.placed(oxygen, alpha, carbon, 1.25, np.radians(117.5), np.float64(np.pi))
    known = dict.fromkeys(model.disulfides, True) | bonded
    atoms, bridges = packed(site, ends, 0.15 + doubt, ligands_of(model, site), known)
    main = atoms[:, : len(ATOMS)].copy()
    return replace(model, atoms=main, heavy_atoms=atoms, disulfides=tuple(sorted(bridges)))


def on_fixed_backbones(
    chains: Sequence[Template],
    obstacles: Obstacles = Obstacles(),  # noqa: B008
) -> Float[np.ndarray, "residue 15 3"]:
    """The residues of all the chains, in order. Their own side chains are ignored."""
    given = np.concatenate([sc.slotted(with_backbone(chain)) for chain in chains])
    is_bare = np.concatenate(
        [np.isnan(chain.atom("N") + chain.atom("C"))[:, 0] for chain in chains]
    )
    kinds = residue_indices("".join(chain.sequence for chain in chains))
    site = site_of(kinds, given[:, : sc.CB], TRACE_ROUGHNESS * is_bare)
    atoms, _ = packed(site, given[:, sc.OXT], np.zeros(len(kinds)), obstacles, {})
    atoms[:, : sc.CB] = site.backbone
    return atoms
