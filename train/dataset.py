"""A prepared folder of training data: writing it, and reading it back."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from jaxthread.errors import InputError
from jaxthread.features.language import LanguageConfig
from jaxthread.io.text import read_text, replacing, write_text
from jaxthread.io.weights import frozen
from jaxthread.proteins import Profile, Template
from train.embeddings import EmbeddingStore
from train.tables import Pair, read_pairs, read_table, write_table

PARTS = ("train", "holdout", "val", "test")
COLUMNS = ("id", "sccs", "split", "part", "sequence", "secondary_structure", "burial")


@dataclass(frozen=True)
class Domain:
    protein: Template
    sccs: str
    part: str
    """One of `PARTS`. `holdout` is the piece of the training split that DRNF never sees."""
    secondary_structure: str = ""
    """If known, each residue's class as a digit. So too `burial`."""
    burial: str = ""


def write_dataset(
    folder: Path, domains: Mapping[str, Domain], pairs: Mapping[str, Sequence[Pair]]
) -> None:
    arrays = {}
    for name, domain in domains.items():
        arrays[f"trace/{name}"] = domain.protein.alpha_carbons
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
    return EmbeddingStore(folder / "embeddings", config, np.load(folder / "projection.npy"))


class Dataset:
    def __init__(self, folder: Path) -> None:
        if not (folder / "language.json").exists():
            raise InputError(f"{folder}: not prepared data; run `python -m train prepare` first")
        self.store = open_store(folder)
        self.pairs = {part: read_pairs(folder / f"pairs_{part}.tsv") for part in PARTS}
        self.domains = {}
        with np.load(folder / "arrays.npz") as arrays:
            with_profile = set(arrays.files)
            for row in read_table(folder / "domains.tsv"):
                name, sequence = row["id"], row["sequence"]
                key = f"profile/{name}"
                protein = Template(
                    name=name,
                    sequence=sequence,
                    profile=Profile(*arrays[key]) if key in with_profile else None,
                    alpha_carbons=arrays[f"trace/{name}"],
                    numbers=tuple(map(str, range(1, len(sequence) + 1))),
                )
                self.domains[name] = Domain(
                    protein, row["sccs"], row["part"], row["secondary_structure"], row["burial"]
                )

    def embed(self, pairs: Sequence[Pair]) -> None:
        """Make sure that both sides of these pairs have their language-model features."""
        names = {name for pair in pairs for name in pair[:2]}
        self.store.fill(self.domains[name].protein.sequence for name in names)
