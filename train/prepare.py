"""From structures and SCOP labels to a folder that training reads."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from jaxthread.io.esm_files import read_esm, read_language_model
from jaxthread.io.locations import SHIPPED
from jaxthread.io.profiles import add_profile, profiles_in
from jaxthread.io.weights import read_weights
from jaxthread.nets.drnf import BURIAL_EDGES, SECONDARY_STRUCTURE
from jaxthread.nets.language import LanguageConfig
from jaxthread.values.errors import InputError
from jaxthread.values.proteins import AMINO_ACIDS
from train import references
from train.chains import relatives
from train.dataset import PARTS, Domain, open_store, write_dataset, write_language
from train.embeddings import EmbeddingStore
from train.grouping import labels_by_structure
from train.projection import fit_projection
from train.splits import SPLITS, is_held_out, split_superfamilies, superfamily
from train.structures import read_named
from train.tables import Pair, read_pairs, read_table

# Each residue's largest accessible area in square angstroms (Tien et al., PLoS ONE 2013).
AREAS = (129, 274, 195, 193, 167, 225, 223, 104, 224, 197)
AREAS_BY_LETTER = dict(
    zip(AMINO_ACIDS, (*AREAS, 201, 236, 224, 240, 159, 155, 172, 285, 263, 174), strict=True)
)
PROJECTION_PROTEINS = 250

log = logging.getLogger(__name__)


def read_domains(structures: Path, labels: Path | None) -> dict[str, Domain]:
    rows = read_table(labels, "id", "sccs") if labels else []
    proteins = read_named(structures, [row["id"] for row in rows] if labels else None)
    if not proteins:
        raise InputError(
            f"{structures}: no readable structure" + (f" of {labels}" if labels else "")
        )
    if not labels:
        rows = labels_by_structure(list(proteins.values()))
    chosen = split_superfamilies(row["sccs"] for row in rows)
    domains: dict[str, Domain] = {}
    for row in rows:
        name, sccs = row["id"], row["sccs"]
        split = row.get("split", chosen[superfamily(sccs)]).lower()
        if split not in SPLITS:
            raise InputError(
                f"{labels}: {name} has split {split!r}, not one of {', '.join(SPLITS)}"
            )
        if name in domains:
            raise InputError(f"{labels}: {name} is listed twice")
        if protein := proteins.get(name):
            domains[name] = Domain.of(protein, sccs, split)
    training = {name: d for name, d in domains.items() if d.part == "train"}
    held = {name: replace(d, part="holdout") for name, d in training.items() if is_held_out(d.sccs)}
    # In a very small set, the lots may fall on most of it.
    return domains | held if 2 * len(held) < len(training) else domains


def add_dssp(domains: dict[str, Domain], table: Path) -> None:
    for row in read_table(table, "id", "ss8", "accessibility"):
        domain = domains.get(row["id"])
        if domain is None or len(row["ss8"]) != len(domain.protein):
            continue
        largest = [AREAS_BY_LETTER.get(letter, 200) for letter in domain.protein.sequence]
        burial = np.digitize(
            np.array(row["accessibility"].split(","), float) / largest, BURIAL_EDGES
        )
        states = "".join(str(SECONDARY_STRUCTURE.find(state) % 8) for state in row["ss8"])
        if row.get("phi") and row.get("psi"):
            degrees = np.array([row[name].split(",") for name in ("phi", "psi")], np.float32).T
            domain = replace(domain, torsions=np.radians(np.where(degrees == 360, np.nan, degrees)))
        domains[row["id"]] = replace(
            domain, secondary_structure=states, burial="".join(map(str, burial))
        )


def add_profiles(domains: dict[str, Domain], folder: Path) -> None:
    for stem, (path, *_) in profiles_in([folder]).items():
        if domain := domains.get(stem.name):
            try:
                domains[stem.name] = replace(domain, protein=add_profile([domain.protein], path)[0])
            except InputError as error:
                log.warning("skipped %s", error)


def ready_pairs(tables: Sequence[Path], domains: dict[str, Domain]) -> list[Pair]:
    found = {}
    for table in tables:
        for pair in read_pairs(table):
            if pair.query not in domains or pair.template not in domains:
                continue
            if pair.lengths() != tuple(len(domains[name].protein) for name in pair[:2]):
                raise InputError(
                    f"{table}: the cigar of {pair.query} and {pair.template} does not fit them"
                )
            found[pair[:2]] = pair
    return list(found.values())


def language_named(repository: str) -> LanguageConfig:
    """With the layers that lie as far up as the default model's do."""
    sizes, default = read_esm(repository)[0], LanguageConfig().layers
    layers = {max(1, round(layer * sizes.depth / default[-1])) for layer in default}
    return LanguageConfig(repository, tuple(sorted(layers)), sizes.width)


def choose_language(out: Path, domains: dict[str, Domain], esm: str | None, refit: bool) -> None:
    """The shipped weights' language model and mixtures of its attention, by default."""
    exists = (out / "language.json").exists()
    known = open_store(out) if exists else EmbeddingStore(out, read_weights(SHIPPED))
    config = language_named(esm) if esm else known.config
    projection = known.projection
    if refit or config != known.config:
        usable = {
            superfamily(domain.sccs): domain.protein
            for domain in reversed(domains.values())
            if domain.part == "train" and not domain.cluster and 60 <= len(domain.protein) <= 400
        }
        if not usable:
            raise InputError("fitting the projection needs training domains of 60 to 400 residues")
        labels = np.random.default_rng(0).permutation(sorted(usable))[:PROJECTION_PROTEINS]
        projection = fit_projection(read_language_model(config), [usable[n] for n in labels])
    write_language(out, config, projection)


def prepare(
    domains: dict[str, Domain],
    out: Path,
    ready: Sequence[Pair],
    attempts: int,
    remote: int,
    most_pairs: int,
    max_length: int,
) -> None:
    """Write the tables. New pairs go to `train`, and to any other part that has no ready ones."""
    rng = np.random.default_rng(0)
    structures = {name: domain.protein for name, domain in domains.items()}
    known = {frozenset(pair[:2]) for pair in ready}
    pairs = {}
    for part in PARTS:
        members = {name: d.sccs for name, d in domains.items() if d.part == part and not d.cluster}
        record = out / "tm_align.tsv"
        pairs[part] = [pair for pair in ready if pair.query in members and pair.template in members]
        if part == "train" or not pairs[part]:
            short = {
                name: sccs for name, sccs in members.items() if len(structures[name]) <= max_length
            }
            wanted = [p for p in references.candidates(short, rng) if frozenset(p) not in known]
            share = 1 if part == "train" else 0.05
            tried = int(share * attempts)
            aligned = references.align_all(wanted[:tried], structures, record)
            limit = int(np.ceil(share * most_pairs))
            pairs[part] += references.balanced(aligned, limit, np.random.default_rng(0))
            further = references.remote(members, wanted[tried:])[: int(share * remote)]
            pairs[part] += references.in_range(references.align_all(further, structures, record))
        chains = {name: d for name, d in domains.items() if d.part == part and d.cluster}
        if chains:
            aligned = references.align_all(relatives(chains, members, rng), structures, record)
            pairs[part] += [pair for pair in aligned if pair.tm > references.TM_EDGES[0]]
        counts = len(members), len(chains), len(pairs[part])
        log.info("%s: %d domains, %d chains, %d pairs", part, *counts)
    if not pairs["train"]:
        raise InputError("no two training domains of one fold have a TM-score of 0.45 to 0.95")
    write_dataset(out, domains, pairs)
