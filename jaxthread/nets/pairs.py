"""What the pair stages of DRNF and NDThreader have in common."""

from functools import cache
from typing import Any, NamedTuple, Protocol

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from Bio.Align import substitution_matrices
from jaxtyping import Array, Float

from jaxthread import crf
from jaxthread.nets.resnets import ResNet2D, dot, silent_dense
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
    return np.array([np.diag([1.0] * 20 + [0.0]), *(np.array(b) / 4 for b in blosums)], np.float32)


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


class Refined(NamedTuple):
    scores: Float[Array, "batch query template"]
    options: crf.Options
    marginals: Float[Array, "batch query template"]
    features: Float[Array, "batch query template width"]

    def summary(self, *maps: Array) -> tuple[Array, list[Array]]:
        """The expected number of matches, plus 1, and the means over them of the marginals, the
        scores and `maps`."""
        matched = self.marginals.sum((1, 2)) + 1
        every = self.marginals, self.scores, *maps
        return matched, [(self.marginals * values).sum((1, 2)) / matched for values in every]

    def judged(self, products: Array, summary: list[Array], width: int) -> Scored:
        """With the relatedness. Its layers belong to the module that is being called."""
        pooled = jnp.einsum("bij,bijc->bc", self.marginals, self.features)
        pooled /= self.marginals.sum((1, 2))[:, None] + 1
        hidden = nn.relu(nn.Dense(width)(jnp.column_stack([*summary, pooled])))
        return Scored(
            self.scores, self.options, products, self.marginals, nn.Dense(1)(hidden)[:, 0]
        )


def pair_head(
    module: nn.Module,
    scores: Float[Array, "batch query template"],
    maps: list[Array],
    outer: Float[Array, "batch query template width+2"],
    mask: Float[Array, "batch query template"],
    lattice: crf.Options,
    gap_scale: float = 1,
    dilated: bool = False,
) -> Refined:
    """A 2D ResNet corrects `scores` and gives the gaps'. Its layers belong to `module`.

    `outer` is the sum of the two sides' own parts of its input, then of the two gap emissions.
    """
    x = nn.Dense(outer.shape[-1] - 2)(jnp.stack(maps, -1)) + outer[..., :-2]
    x = ResNet2D(module.config.pair_blocks, dilated)(x, mask)
    emissions = silent_dense(3)(x)
    changes = module.param("transitions", nn.initializers.zeros, (3, 3), jnp.float32)
    options: crf.Options = {
        **lattice,
        "gaps": emissions[..., 1:] + gap_scale * outer[..., -2:],
        "transitions": np.array(crf.TRANSITIONS, np.float32) + changes,
    }
    scores = scores + emissions[..., 0]
    return Refined(scores, options, crf.marginals(scores, **options), x)
