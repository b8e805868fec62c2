"""A prepared folder of training data: writing it, and reading it back."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from jaxthread.features.aligned_template import torsions_of
from jaxthread.io.text import read_text, write_text
from jaxthread.io.weights import Weights, frozen
from jaxthread.nets.language import LanguageConfig
from jaxthread.runtime.files import replacing
from jaxthread.values.errors import InputError
from jaxthread.values.proteins import Profile, Template
from train.embeddings import EmbeddingStore, digest
from train.splits import fold
from train.tables import Pair, read_pairs, read_table, write_table

PARTS = ("train", "holdout", "val", "test")
TEXTS = ("secondary_structure", "burial", "full", "cluster")
ARRAYS = ("torsions", "betas")


class TooLittleDataError(InputError):
    pass


@dataclass(frozen=True)
class Domain:
    """A domain, or a whole chain."""

    protein: Template
    sccs: str
    """A chain has a label for each domain that is known in it, separated by spaces."""
    part: str
    """One of `PARTS`. `holdout` is the piece of the training split that no network sees."""
    secondary_structure: str = ""
    """If known, each residue's class as a digit. So too `burial`."""
    burial: str = ""
    torsions: np.ndarray | None = None
    """Phi and psi in radians, [residue, 2]; NaN where undefined."""
    betas: np.ndarray | None = None
    """The real C-betas, [residue, 3]; NaN where there is none."""
    full: str = ""
    """If known, the sequence that was studied, with its unresolved residues in lower case."""
    cluster: str = ""
    """Of near copies. A whole chain has one, and a domain has none."""

    @classmethod
    def of(cls, protein: Template, sccs: str, part: str) -> "Domain":
        if protein.atoms is None or not len(protein.atoms.names):
            return cls(protein, sccs, part)
        return cls(protein, sccs, part, torsions=torsions_of(protein), betas=protein.atom("CB"))

    @property
    def folds(self) -> set[str]:
        return set(map(fold, self.sccs.split()))


def write_dataset(
    folder: Path, domains: Mapping[str, Domain], pairs: Mapping[str, Sequence[Pair]]
) -> None:
    arrays = {}
    for name, domain in domains.items():
        arrays[f"trace/{name}"] = domain.protein.alpha_carbons
        known = {f"{kind}/{name}": getattr(domain, kind) for kind in ARRAYS}
        arrays |= {key: array for key, array in known.items() if array is not None}
        if profile := domain.protein.profile:
            arrays[f"profile/{name}"] = np.array(
                [profile.frequencies, profile.log_odds], np.float16
            )
    with replacing(folder / "arrays.npz") as scratch:
        np.savez(scratch, allow_pickle=False, **arrays)
    for part in PARTS:
        write_table(folder / f"pairs_{part}.tsv", Pair._fields, pairs[part])
    rows = (
        (
            *(name, d.sccs, d.part.replace("holdout", "train"), d.part, d.protein.sequence),
            *(getattr(d, column) for column in TEXTS),
        )
        for name, d in domains.items()
    )
    write_table(folder / "domains.tsv", ("id", "sccs", "split", "part", "sequence", *TEXTS), rows)


def write_language(folder: Path, config: LanguageConfig, projection: np.ndarray) -> None:
    with replacing(folder / "projection.npy") as scratch:
        np.save(scratch, projection)
    write_text(folder / "language.json", json.dumps(asdict(config)))


def open_store(folder: Path) -> EmbeddingStore:
    config = LanguageConfig(**frozen(json.loads(read_text(folder / "language.json"))))
    return EmbeddingStore(
        folder / "embeddings", Weights(config, np.load(folder / "projection.npy"))
    )


class Dataset:
    def __init__(self, folder: Path) -> None:
        if not (folder / "language.json").exists():
            raise InputError(f"{folder}: not prepared data; run `python -m train prepare` first")
        self.store = open_store(folder)
        self.pairs = {part: read_pairs(folder / f"pairs_{part}.tsv") for part in PARTS}
        self.domains = {}
        with np.load(folder / "arrays.npz") as arrays:
            stored = set(arrays.files)
            for row in read_table(folder / "domains.tsv"):
                name, sequence = row["id"], row["sequence"]
                key = f"profile/{name}"
                protein = Template(
                    name=name,
                    sequence=sequence,
                    profile=Profile(*arrays[key]) if key in stored else None,
                    alpha_carbons=arrays[f"trace/{name}"],
                    numbers=tuple(map(str, range(1, len(sequence) + 1))),
                )
                known: dict[str, Any] = {column: row.get(column, "") for column in TEXTS}
                known |= {k: arrays[f"{k}/{name}"] for k in ARRAYS if f"{k}/{name}" in stored}
                self.domains[name] = Domain(protein, row["sccs"], row["part"], **known)

    def read_with(self, weights: Weights) -> None:
        """From now on, the features are those that these weights read."""
        self.store = EmbeddingStore(self.store.directory.parent, weights)

    def digest(self) -> str:
        return digest(repr((list(self.domains), self.pairs, self.store.directory.name)).encode())

    def proteins(self, part: str, max_length: int) -> list[Template]:
        """A part's domains of up to `max_length` residues."""
        every = (d.protein for d in self.domains.values() if d.part == part and not d.cluster)
        return [protein for protein in every if len(protein) <= max_length]

    def statistics(self) -> dict[str, dict[str, np.ndarray]]:
        """What `EvidenceNet` standardises the language model's layers by."""
        every = [d.protein.sequence for d in self.domains.values() if d.part == "train"]
        sample = self.store.embed(every[:: max(1, len(every) // 200)])
        hidden = np.concatenate([embedding.hidden for _, embedding in sample])
        return {"evidence": {"mean": hidden.mean(0), "spread": hidden.std(0) + 1e-3}}
