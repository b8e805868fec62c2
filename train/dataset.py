"""A prepared folder of training data: writing it, and reading it back."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from jaxthread.features.language import LanguageConfig
from jaxthread.io.text import read_text, write_text
from jaxthread.io.weights import Weights, frozen
from jaxthread.runtime.files import replacing
from jaxthread.values.errors import InputError
from jaxthread.values.proteins import Profile, Template
from train.embeddings import EmbeddingStore, digest
from train.hosts import share_out
from train.tables import Pair, read_pairs, read_table, write_table

PARTS = ("train", "holdout", "val", "test")
COLUMNS = ("id", "sccs", "split", "part", "sequence", "secondary_structure", "burial")


class TooLittleDataError(InputError):
    pass


@dataclass(frozen=True)
class Domain:
    protein: Template
    sccs: str
    part: str
    """One of `PARTS`. `holdout` is the piece of the training split that DRNF never sees."""
    secondary_structure: str = ""
    """If known, each residue's class as a digit. So too `burial`."""
    burial: str = ""
    torsions: np.ndarray | None = None
    """Phi and psi in radians, [residue, 2]; NaN where undefined."""


def write_dataset(
    folder: Path, domains: Mapping[str, Domain], pairs: Mapping[str, Sequence[Pair]]
) -> None:
    arrays = {}
    for name, domain in domains.items():
        arrays[f"trace/{name}"] = domain.protein.alpha_carbons
        if domain.torsions is not None:
            arrays[f"torsions/{name}"] = domain.torsions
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
            name,
            d.sccs,
            d.part.replace("holdout", "train"),
            d.part,
            d.protein.sequence,
            d.secondary_structure,
            d.burial,
        )
        for name, d in domains.items()
    )
    write_table(folder / "domains.tsv", COLUMNS, rows)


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
                key, angles = f"profile/{name}", f"torsions/{name}"
                protein = Template(
                    name=name,
                    sequence=sequence,
                    profile=Profile(*arrays[key]) if key in stored else None,
                    alpha_carbons=arrays[f"trace/{name}"],
                    numbers=tuple(map(str, range(1, len(sequence) + 1))),
                )
                self.domains[name] = Domain(
                    protein,
                    row["sccs"],
                    row["part"],
                    row["secondary_structure"],
                    row["burial"],
                    arrays[angles] if angles in stored else None,
                )

    def read_with(self, weights: Weights) -> None:
        """From now on, the features are those that these weights read."""
        self.store = EmbeddingStore(self.store.directory.parent, weights)

    def digest(self) -> str:
        return digest(repr((list(self.domains), self.pairs, self.store.directory.name)).encode())

    def embed(self, pairs: Sequence[Pair]) -> set[str]:
        """The sequences of both sides of these pairs, with their features made."""
        sequences = {self.domains[name].protein.sequence for pair in pairs for name in pair[:2]}
        share_out(self.store.fill, sequences)
        return sequences

    def proteins(self, part: str, max_length: int, required: bool = True) -> list[Template]:
        """A part's domains of up to `max_length` residues, with their features made."""
        every = (domain.protein for domain in self.domains.values() if domain.part == part)
        chosen = [protein for protein in every if len(protein) <= max_length]
        if required and not chosen:
            raise InputError(
                f"no {part} domain has at most {max_length} residues: raise --max-length"
            )
        share_out(self.store.fill, (protein.sequence for protein in chosen))
        return chosen

    def statistics(self, proteins: Sequence[Template]) -> dict[str, dict[str, np.ndarray]]:
        """What `EvidenceNet` standardises the language model's layers by."""
        sample = proteins[:: max(1, len(proteins) // 200)]
        hidden = np.concatenate([self.store[p.sequence].hidden for p in sample], dtype=np.float32)
        return {"evidence": {"mean": hidden.mean(0), "spread": hidden.std(0) + 1e-3}}
