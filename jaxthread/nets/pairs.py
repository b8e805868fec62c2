"""What the pair stages of DRNF and NDThreader have in common."""

from functools import cache
from typing import Any, NamedTuple, Protocol

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from Bio.Align import substitution_matrices
from jaxtyping import Array, Float

from jaxthread import crf
from jaxthread.nets.resnets import dot
from jaxthread.values.proteins import AMINO_ACIDS


class Sized(Protocol):
    @property
    def length(self) -> Array: ...


class Side(Protocol):
    @property
    def residues(self) -> Array: ...
    @property
    def profile(self) -> Array: ...


class Scored(NamedTuple):
    scores: Float[Array, "batch query template"]
    options: crf.Options
    """The CRF's keywords for `scores`: lengths, constraints, gap emissions and transitions."""
    products: Float[Array, "batch query template"]
    """Scores from the dot product alone, which suit the CRF's default transitions."""
    marginals: Float[Array, "batch query template"]
    relatedness: Float[Array, " batch"]
    """Log-odds of one fold, under the training mix of related and unrelated pairs."""


@cache
def substitution_tables() -> Float[np.ndarray, "4 21 21"]:
    letters = AMINO_ACIDS + "X"
    blosums = [substitution_matrices.load(f"BLOSUM{n}").select(letters) for n in (45, 62, 80)]
    return np.stack([np.diag([1.0] * 20 + [0.0]), *(np.array(b) / 4 for b in blosums)])


def sequence_features(query: Side, template: Side) -> list[Array]:
    """Identity, three BLOSUMs, and each side's frequencies times the other's log-odds."""
    return [
        *(dot(query.residues @ table, template.residues) for table in substitution_tables()),
        *(dot(query.profile[:, :, k], template.profile[:, :, 1 - k]) / 2 for k in range(2)),
    ]


def product_heads(query: Array, template: Array, heads: int) -> list[Array]:
    """The dot product of the two sides' vectors, in parts that add up to a cell's first score."""
    split = (jnp.split(vectors, heads, axis=-1) for vectors in (query, template))
    return [dot(*pair) * 4 * query.shape[-1] ** -0.5 for pair in zip(*split, strict=True)]


def lattice_of(
    query: Sized, template: Sized, constraints: crf.Options | None = None
) -> crf.Options:
    lengths: crf.Options = {"query_lengths": query.length, "template_lengths": template.length}
    return lengths | (constraints or {})


def scaled(scores: Array, options: crf.Options, factor: float) -> tuple[Array, crf.Options]:
    """The same lattice with every path's score multiplied by `factor`."""
    weighed: Any = {
        name: jnp.asarray(value) * factor if name in ("gaps", "transitions") else value
        for name, value in options.items()
    }
    return scores * factor, weighed


def learned_transitions(module: nn.Module) -> Array:
    return np.array(crf.TRANSITIONS) + module.param("transitions", nn.initializers.zeros, (3, 3))


def along_alignment(
    marginals: Float[Array, "batch query template"],
    maps: list[Array],
    features: Float[Array, "batch query template width"],
) -> tuple[Array, list[Array], Float[Array, "batch width"]]:
    """The expected number of matches, plus 1, and the means of `maps` and `features` over them."""
    fixed = jax.lax.stop_gradient(marginals)
    matched = fixed.sum((1, 2)) + 1
    means = [(fixed * values).sum((1, 2)) / matched for values in (fixed, *maps)]
    return matched, means, jnp.einsum("bij,bijc->bc", fixed, features) / matched[:, None]
