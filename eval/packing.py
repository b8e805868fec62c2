"""Side chains: on native backbones beside FASPR, and in models."""

import io
import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import gemmi
import numpy as np
from jaxtyping import Float
from scipy.spatial import KDTree

from eval.accuracy import aligned
from eval.benchmarks import Benchmarks, Case
from eval.tables import print_table
from jaxthread.aligners.loading import ndthreader_of
from jaxthread.aligners.networks import NetworkAligner
from jaxthread.features import side_chains as sc
from jaxthread.io.coordinates import as_pdb
from jaxthread.io.repacking import chains_in
from jaxthread.io.structure import read_template, structure_files
from jaxthread.modelling.builder import Builder
from jaxthread.modelling.carrying import with_carried
from jaxthread.modelling.measures import lddt
from jaxthread.modelling.side_chains.packing import on_fixed_backbones, with_all_atoms
from jaxthread.values.atoms import ATOM_NAMES
from jaxthread.values.model import Model
from jaxthread.values.proteins import Atoms, Template, residue_indices
from train.side_chains import RIGHT
from train.tables import read_table

CLASH = 2.4
IDENTITIES = (0.3, 0.7)
WORST_RESOLUTION = 2.5


def rightness(native: Template, atoms: np.ndarray) -> Float[np.ndarray, "residue 3"]:
    """Chi 1, chi 1 and 2, and all; NaN unless the native has a whole side chain with a torsion."""
    kinds, truth = residue_indices(native.sequence), sc.slotted(native)
    needed = (ATOM_NAMES[kinds] != b"")[:, : sc.OXT]
    whole = (np.isfinite(truth[:, : sc.OXT, 0]) | ~needed).all(1) & sc.HAS_CHI[kinds, 0]
    errors = sc.chi_errors(kinds, sc.chis_of(kinds, atoms), sc.chis_of(kinds, truth))
    right = np.cumprod((errors <= RIGHT) | ~sc.HAS_CHI[kinds], 1)[:, [0, 1, 3]]
    return np.where(whole[:, None], right, np.nan)


def close_atoms(sequence: str, atoms: np.ndarray) -> tuple[int, set[tuple[int, ...]]]:
    """Of residues that are not neighbours in the chain: the clashes, and the disulfides."""
    residues, slots = np.nonzero(np.isfinite(atoms[..., 0]))
    pairs = KDTree(atoms[residues, slots]).query_pairs(CLASH, output_type="ndarray")
    pairs = pairs[abs(np.diff(residues[pairs])[:, 0]) > 1]
    bridged = (ATOM_NAMES[residue_indices(sequence)[residues], slots][pairs] == b"SG").all(1)
    return int((~bridged).sum()), set(map(tuple, residues[pairs[bridged]].tolist()))


def scores(natives: Sequence[Template], built: Sequence[np.ndarray]) -> list[object]:
    right = np.nanmean(
        np.vstack([rightness(*both) for both in zip(natives, built, strict=True)]), 0
    )
    counts = np.zeros(4, int)
    for native, atoms in zip(natives, built, strict=True):
        clashes, ours = close_atoms(native.sequence, atoms)
        true = close_atoms(native.sequence, sc.slotted(native))[1]
        counts += clashes, len(ours & true), len(true), len(ours - true)
    return [*right, 100 * counts[0] / sum(map(len, natives)), "{} of {}, {}".format(*counts[1:])]


SCORES = ("chi 1", "chi 1 and 2", "all", "clashes in 100 residues", "disulfides found, false")


def backbone_only(native: Template) -> Template:
    assert native.atoms
    kept = np.isin(native.atoms.names, (b"N", b"C", b"O"))
    return replace(native, atoms=Atoms(*(column[kept] for column in native.atoms)), deposited=None)


def by_faspr(backbone: Template) -> np.ndarray:
    """It takes only residues with a whole backbone, and no others are scored."""
    import pyfaspr

    structure = gemmi.read_pdb_string(as_pdb(backbone))
    for index in np.flatnonzero(np.isnan(sc.slotted(backbone)[:, : sc.CB]).any((1, 2)))[::-1]:
        del structure[0][0][int(index)]
    (found,) = chains_in(pyfaspr.run_FASPR(structure.make_pdb_string()))
    atoms = np.full((len(backbone), sc.SLOTS, 3), np.nan)
    atoms[KDTree(backbone.alpha_carbons).query(found.alpha_carbons)[1]] = sc.slotted(found)
    return atoms


def cpu_seconds() -> float:
    return sum(os.times()[:4])


def report_native(benchmarks: Benchmarks, limit: int | None) -> None:
    """The time is that of a second pass over every fifth chain, once all is compiled."""
    casp = benchmarks.unpacked("packing/structures")
    sets = {"cameo": benchmarks.unpacked("cameo/structures")}
    rows = []
    for label, folder in (sets | {name: casp / name for name in ("casp14", "casp15")}).items():
        natives = [read_template(path) for path in structure_files(folder)[:limit]]
        backbones = list(map(backbone_only, natives))
        for name, pack in {
            "ours": lambda one: on_fixed_backbones([one]),
            "FASPR": by_faspr,
        }.items():
            built, start = list(map(pack, backbones)), cpu_seconds()
            residues = sum(len(pack(one)) for one in backbones[::5])
            pace = 1000 * (cpu_seconds() - start) / residues
            rows.append([f"{label} ({len(natives)})", name, *scores(natives, built), pace])
    print_table("Native backbones", ["set", "packer", *SCORES, "CPU ms a residue"], rows)


def cases_of(data: Path, structures: Path, split: str, longest: int) -> dict[str, list[Case]]:
    """For one chain of each cluster, the first template of its superfamily in each range."""
    from train.side_chain_data import identity_and_pairs, superfamilies  # needs parasail

    rows = [
        row
        for row in read_table(data / "chains/chains.tsv", "id", "split", "cluster")
        if row["split"] == split
        and int(row["length"]) <= longest
        and float(row["resolution"] or "inf") <= WORST_RESOLUTION
    ]
    rows = [rows[i] for i in np.random.default_rng(0).permutation(len(rows))]
    chains = {row["id"]: read_template(structures / f"{row['id']}.pdb") for row in rows}
    close, remote = dict[str, Case](), dict[str, Case]()
    for row, other in product(rows, rows):
        if set(superfamilies(row)) & set(superfamilies(other)):
            query, template = chains[row["id"]], chains[other["id"]]
            identity, pairs = identity_and_pairs(query.sequence, template.sequence, 60)
            if not len(pairs):
                remote.setdefault(row["cluster"], Case(query, template, pairs))
            elif IDENTITIES[0] <= identity <= IDENTITIES[1] and len(pairs) > 0.7 * len(query):
                close.setdefault(row["cluster"], Case(query, template, pairs))
    return {
        "templates of 30 to 70% identity": list(close.values()),
        "templates that Smith-Waterman misses": list(remote.values()),
    }


def minimises(model: Model, steps: int) -> bool:
    """To a negative energy, with Amber 14 in a vacuum, from the PDB file as it is written.

    There is no cutoff, whose reaction field leaves even a crystal structure's energy positive.
    """
    import openmm
    from openmm import app, unit

    field, read = (
        app.ForceField("amber14-all.xml"),
        app.PDBFile(io.StringIO(as_pdb(model.as_template()))),
    )
    whole = app.Modeller(read.topology, read.positions)
    try:
        whole.addHydrogens(field)
        system = field.createSystem(whole.topology)
        context = openmm.Context(system, openmm.VerletIntegrator(0.001))
        context.setPositions(whole.positions)
        openmm.LocalEnergyMinimizer.minimize(context, maxIterations=steps)
    except (ValueError, openmm.OpenMMException):
        return False
    energy = context.getState(energy=True).getPotentialEnergy()
    return bool(energy.value_in_unit(unit.kilojoule_per_mole) < 0)


def report_models(
    label: str, cases: Sequence[Case], backbones: Sequence[Model], steps: int
) -> None:
    natives, models = [case.query for case in cases], list(map(with_all_atoms, backbones))
    rows = []
    for name, built in {
        "ours": [np.asarray(model.heavy_atoms) for model in models],
        "FASPR": [by_faspr(backbone_only(model.as_template())) for model in backbones],
    }.items():
        traces = zip(built, natives, strict=True)
        kept = np.mean([lddt(atoms[:, sc.CA], one.alpha_carbons).mean() for atoms, one in traces])
        rows.append([name, *scores(natives, built), float(kept)])
    print_table(f"{len(cases)} models on {label}", ["packer", *SCORES, "lDDT"], rows)
    if steps:
        print(f"\nOpenMM minimises {sum(minimises(m, steps) for m in models)} of {len(models)}.")


def backbones_for(aligner: NetworkAligner, cases: Sequence[Case]) -> list[Model]:
    builder = Builder(ndthreader_of(aligner))
    return [builder.build([alignment]) for alignment in aligned(aligner, cases)]


def report_time(aligner: NetworkAligner, built: Sequence[Model]) -> None:
    """Of building them again, with the code compiled and the language model's part done."""
    builder, seconds = Builder(ndthreader_of(aligner)), np.zeros(2)
    for model in built:
        aligner.encode_queries([model.alignments[0].query])
        start = cpu_seconds()
        backbone = with_carried(builder.build(model.alignments[:1]))
        middle = cpu_seconds()
        with_carried(with_all_atoms(backbone))
        seconds += middle - start, cpu_seconds() - middle
    first, added = seconds / len(built)
    print(f"\nOf {len(built)}, a backbone takes {first:.2f} s of CPU, and side chains {added:.2f}.")
