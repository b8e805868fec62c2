"""The benchmark sets, as proteins with reference alignments."""

import tarfile
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
from jaxtyping import Int

from jaxthread.errors import InputError
from jaxthread.io.structure import read_template
from jaxthread.proteins import Template
from train.splits import fold
from train.tables import columns_of, matched_positions, read_pairs, read_table

SCOPE_SETS = ("val", "test", "test_profiles")
CURATED_SETS = ("malidup", "malisam")


@dataclass(frozen=True)
class Case:
    query: Template
    """Aligners see its sequence alone. The structure is for scoring."""
    template: Template
    reference: Int[np.ndarray, "pair 2"]
    core: Int[np.ndarray, "pair 2"] | None = None
    tm: float | None = None
    new_fold: bool = False
    """Whether the training split lacks the pair's fold."""


class Benchmarks:
    def __init__(self, data: Path, cache_folder: Path) -> None:
        self.data, self.cache_folder = data, cache_folder
        self.structure = cache(self._structure)

    def unpacked(self, name: str) -> Path:
        """The folder `name` of the data, unpacked into the cache if only its archive is there."""
        if (self.data / name).is_dir():
            return self.data / name
        target = self.cache_folder / name
        if not target.is_dir():
            target.parent.mkdir(parents=True, exist_ok=True)
            with tarfile.open(self.data / f"{name}.tar.xz") as archive:
                scratch = Path(mkdtemp(dir=target.parent))
                archive.extractall(scratch, filter="data")
            (scratch / target.name).rename(target)
            scratch.rmdir()
        return target

    def _structure(self, collection: str, name: str) -> Template:
        return read_template(self.unpacked(f"{collection}/structures") / f"{name}.pdb")

    def domains(self) -> dict[str, dict[str, str]]:
        rows = read_table(self.data / "scope40/domains.tsv", "id", "sccs", "split")
        return {row["id"]: row for row in rows}

    def cases(self, name: str) -> list[Case]:
        if name in SCOPE_SETS:
            return self.scope_cases(name)
        if name in CURATED_SETS:
            return [
                self.curated_case(name, row) for row in read_table(self.data / name / "pairs.tsv")
            ]
        raise InputError(f"no set {name!r}: choose from {', '.join(SCOPE_SETS + CURATED_SETS)}")

    def scope_cases(self, name: str) -> list[Case]:
        domains = self.domains()
        trained = {fold(row["sccs"]) for row in domains.values() if row["split"] == "train"}
        return [
            Case(
                self.structure("scope40", pair.query),
                self.structure("scope40", pair.template),
                pair.matches(),
                tm=pair.tm,
                new_fold=fold(domains[pair.query]["sccs"]) not in trained,
            )
            for pair in read_pairs(self.data / f"scope40/pairs_{name}.tsv")
        ]

    def curated_case(self, collection: str, row: dict[str, str]) -> Case:
        query, template = (self.structure(collection, row[side]) for side in ("query", "template"))
        letters = [row[f"{side}_row"].replace("-", "") for side in ("query", "template")]
        if [len(query), len(template)] != [len(text) for text in letters]:
            raise InputError(f"{collection}: the rows of {row['pair']} do not fit its structures")
        reference = matched_positions(columns_of(row["query_row"], row["template_row"]))
        is_core = [letters[0][i].isupper() and letters[1][j].isupper() for i, j in reference]
        return Case(
            replace(query, sequence=letters[0].upper()), template, reference, reference[is_core]
        )
