"""A protein as the padded arrays that the networks read."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxthread.features.geometry import Geometry, geometry
from jaxthread.features.language import Embedding, LanguageModel, one_hot
from jaxthread.features.profile import is_deep
from jaxthread.runtime.padding import pad
from jaxthread.values.proteins import AMINO_ACIDS, Protein, Template, residue_indices

T = TypeVar("T")


class Evidence(NamedTuple):
    """What both sides have. Any of the floats may be soft, and gradients reach them."""

    length: Int[Any, "*batch"]
    residues: Float[Any, "*batch residue 21"]
    """One-hot over `AMINO_ACIDS` and one class for any other."""
    hidden: Float[Any, "*batch residue layer width"] | None
    has_hidden: Float[Any, "*batch"]
    """1, or 0 to do without the language model."""
    profile: Float[Any, "*batch residue 2 20"]
    """Frequencies and log-odds; zeros where there is no profile."""


class QueryInputs(NamedTuple):
    evidence: Evidence
    attention: Float[Any, "*batch residue residue projection"]


class DistanceInputs(NamedTuple):
    """A query for the networks that come after the distogram's."""

    evidence: Evidence
    distogram: Float[Any, "*batch residue residue channel"]


class TemplateInputs(NamedTuple):
    evidence: Evidence
    geometry: Geometry


def evidence(protein: Protein, hidden: np.ndarray | None, size: int) -> Evidence:
    profile = np.zeros((size, 2, 20), np.float32)
    if protein.profile and is_deep(protein.profile):
        profile[: len(protein), 0] = protein.profile.frequencies
        profile[: len(protein), 1] = protein.profile.log_odds
    residues = np.eye(21, dtype=np.float32)[residue_indices(protein.sequence)]
    padded = None if hidden is None else pad(hidden, size)
    return Evidence(np.int32(len(protein)), pad(residues, size), padded, np.float32(1), profile)


def query_inputs(protein: Protein, embedding: Embedding, size: int) -> QueryInputs:
    assert embedding.attention is not None
    return QueryInputs(evidence(protein, embedding.hidden, size), pad(embedding.attention, size, 2))


def template_inputs(
    template: Template, embedding: Embedding | None, size: int, shape: Geometry | None = None
) -> TemplateInputs:
    """`shape` is the template's `geometry`, for a caller that has kept it."""
    padded = Geometry(*(pad(array, size) for array in shape or geometry(template.alpha_carbons)))
    return TemplateInputs(evidence(template, embedding and embedding.hidden, size), padded)


def soft_query_inputs(
    probabilities: Float[Array, "batch residue 20"], language: LanguageModel, projection: np.ndarray
) -> QueryInputs:
    """Differentiable inputs from a distribution over `AMINO_ACIDS` at each position."""
    batch, length, _ = probabilities.shape
    lengths, alphabet = jnp.full(batch, length), one_hot(AMINO_ACIDS, 22)
    first, last = (jnp.tile(alphabet[end], (batch, 1, 1)) for end in (0, -1))
    tokens = jnp.concatenate([first, probabilities @ alphabet[1:-1], last], axis=1)
    hidden, attention = language.module.apply(language.variables, tokens, lengths, projection)
    residues = jnp.pad(probabilities, [(0, 0), (0, 0), (0, 1)])
    no_profile = jnp.zeros((batch, length, 2, 20))
    return QueryInputs(Evidence(lengths, residues, hidden, jnp.ones(batch), no_profile), attention)


def stack(items: Sequence[T]) -> T:
    batch: T = jax.tree.map(lambda *arrays: np.stack(arrays), *items)
    return batch
