"""The benchmark sets, as proteins with reference alignments."""

import tarfile
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
from jaxtyping import Int

from jaxthread.io.sources import as_template
from jaxthread.io.structure import read_template
from jaxthread.library.indexing import add_files
from jaxthread.library.store import open_library
from jaxthread.modelling.measures import alignment_tm, tm_score
from jaxthread.values.alignment import Alignment
from jaxthread.values.errors import InputError
from jaxthread.values.numbering import match_residues
from jaxthread.values.proteins import Protein, Template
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
    scored: dict[bytes, float] = field(default_factory=dict)

    def sequence(self) -> Protein:
        return sequence_of(self.query)

    def alignment_tm(self, pairs: np.ndarray) -> float:
        if (key := pairs.tobytes()) not in self.scored:
            self.scored[key] = alignment_tm(pairs, self.query, self.template)
        return self.scored[key]


def sequence_of(structure: Template) -> Protein:
    return Protein(name=structure.name, sequence=structure.sequence)


@dataclass(frozen=True)
class Target:
    """A whole chain, of which some residues have coordinates."""

    query: Protein
    native: Template
    places: Int[np.ndarray, "residue 2"]
    """Each resolved residue's position in the query, and its index in `native`."""

    def model_tm(self, trace: np.ndarray) -> float:
        return tm_score(trace[self.places[:, 0]], self.native.alpha_carbons[self.places[:, 1]])

    def alignment_tm(self, alignment: Alignment) -> float:
        _, resolved, matched = np.intersect1d(
            self.places[:, 0], alignment.pairs[:, 0], return_indices=True
        )
        pairs = np.column_stack([self.places[resolved, 1], alignment.pairs[matched, 1]])
        return alignment_tm(pairs, self.native, alignment.template)

    @classmethod
    def of(cls, native: Template, query: Protein | None = None) -> "Target":
        query = query or sequence_of(native)
        if (places := match_residues(query.sequence, native.sequence)) is None:
            raise InputError(f"{native.name}: the structure does not have the query's sequence")
        return cls(query, native, places)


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

    def trained_folds(self) -> set[str]:
        return {fold(row["sccs"]) for row in self.domains().values() if row["split"] == "train"}

    def hhm_files(self, case: Case) -> tuple[Path, Path]:
        folder = self.unpacked("scope40/profiles")
        return folder / f"{case.query.name}.hhm", folder / f"{case.template.name}.hhm"

    def profiled(self, case: Case, suffix: str = ".hhm") -> tuple[Protein, Template]:
        """Both sides, with their HHblits profiles, or with PSI-BLAST's for ".pssm"."""
        sides = zip((case.query, case.template), self.hhm_files(case), strict=True)
        query, template = (
            as_template(side, profile=path.with_suffix(suffix)) for side, path in sides
        )
        return replace(case.sequence(), profile=query.profile), template

    def cameo(self) -> list[Target]:
        return [
            Target.of(
                self.structure("cameo", row["id"]),
                Protein(name=row["id"], sequence=row["sequence"]),
            )
            for row in read_table(self.data / "cameo/targets.tsv", "id", "sequence")
        ]

    def library(self, split: str) -> Path:
        """Of one split's domains, or of "all". It stays in the cache."""
        links, structures = (
            self.cache_folder / f"{split}-structures",
            self.unpacked("scope40/structures"),
        )
        links.mkdir(parents=True, exist_ok=True)
        for name, row in self.domains().items():
            if split in ("all", row["split"]) and not (links / f"{name}.pdb").is_symlink():
                (links / f"{name}.pdb").symlink_to((structures / f"{name}.pdb").resolve())
        with open_library(self.cache_folder / f"{split}-library", create=True) as library:
            add_files(library, links)
        return self.cache_folder / f"{split}-library"

    def cases(self, name: str) -> list[Case]:
        if name in SCOPE_SETS:
            return self.scope_cases(name)
        if name in CURATED_SETS:
            return [
                self.curated_case(name, row) for row in read_table(self.data / name / "pairs.tsv")
            ]
        raise InputError(f"no set {name!r}: choose from {', '.join(SCOPE_SETS + CURATED_SETS)}")

    def scope_cases(self, name: str) -> list[Case]:
        domains, trained = self.domains(), self.trained_folds()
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
