"""A protein as the arrays that the networks read. All are floats, and gradients reach them."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from flax import struct
from jaxtyping import Float, Int

from jaxthread.features.profile import is_deep
from jaxthread.features.residues import classes, one_hot
from jaxthread.runtime.padding import pad
from jaxthread.values.proteins import Protein, Template

T = TypeVar("T")


class SequenceArrays(struct.PyTreeNode):
    residues: Float[Any, "*batch residue letter"]
    """Each row is a distribution over `LETTERS`, or over the first 20 of them."""
    profile: Float[Any, "*batch residue 2 20"]
    """Frequencies and log-odds; zeros where there is no profile."""
    mask: Float[Any, "*batch residue"]
    """1 for each residue, then 0 for any padding."""

    @property
    def length(self) -> Int[Any, "*batch"]:
        return (self.mask > 0).sum(-1, dtype="int32")

    def evidence(self, hidden: Any = None) -> "Evidence":
        return Evidence(self.length, classes(self.residues), hidden, self.profile)


class StructureArrays(SequenceArrays):
    alpha_carbons: Float[Any, "*batch residue 3"]
    """In angstroms."""
    trusted: Float[Any, "*batch residue"]
    """0 for a residue that may not be matched, and otherwise 1."""

    def with_language(self, hidden: Any) -> "EmbeddedStructure":
        return EmbeddedStructure(**vars(self), hidden=hidden)


class EmbeddedStructure(StructureArrays):
    """A template that has passed through the language model."""

    hidden: Float[Any, "*batch residue layer width"]

    def evidence(self, hidden: Any = None) -> "Evidence":
        return super().evidence(self.hidden)


class Evidence(NamedTuple):
    """What both sides have."""

    length: Int[Any, "*batch"]
    residues: Float[Any, "*batch residue 21"]
    hidden: Float[Any, "*batch residue layer width"] | None
    """The language model's layers, which a template may lack."""
    profile: Float[Any, "*batch residue 2 20"]


class QueryInputs(NamedTuple):
    """A query that has passed through the language model."""

    evidence: Evidence
    attention: Float[Any, "*batch residue residue mixture"]


class DistanceInputs(NamedTuple):
    """A query that has passed through the distogram network too."""

    evidence: Evidence
    distogram: Float[Any, "*batch residue residue channel"]


def sequence_arrays(protein: Protein, size: int) -> SequenceArrays:
    profile = np.zeros((size, 2, 20), np.float32)
    if protein.profile and is_deep(protein.profile):
        profile[: len(protein), 0] = protein.profile.frequencies
        profile[: len(protein), 1] = protein.profile.log_odds
    mask = (np.arange(size) < len(protein)).astype(np.float32)
    return SequenceArrays(pad(one_hot(protein.sequence), size), profile, mask)


def structure_arrays(template: Template, size: int) -> StructureArrays:
    trace = pad(template.alpha_carbons.astype(np.float32), size)
    trusted = pad(template.trusted().astype(np.float32), size)
    sequence = vars(sequence_arrays(template, size))
    return StructureArrays(**sequence, alpha_carbons=trace, trusted=trusted)


def query_inputs(protein: Protein, embedding: Any, size: int) -> QueryInputs:
    evidence = sequence_arrays(protein, size).evidence(pad(embedding.hidden, size))
    return QueryInputs(evidence, pad(embedding.attention, size, 2))


def stack(items: Sequence[T]) -> T:
    batch: T = jax.tree.map(lambda *arrays: np.stack(arrays), *items)
    return batch
