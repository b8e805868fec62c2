"""What it costs to align a pair otherwise than its reference does."""

from collections.abc import Mapping

import jax.numpy as jnp
from jaxtyping import Array, Float, Shaped

from jaxthread import crf
from jaxthread.nets.pairs import Scored

PAIR_WEIGHTS = {"likelihood": 1.0, "product_likelihood": 0.25, "missed": 1.0}


def surprise(
    scores: Float[Array, "batch query template"], matches: Array, options: crf.Options
) -> Float[Array, " batch"]:
    """The negative log-probability of `matches`, for each of them. With none, it is 0."""
    count = matches.sum((1, 2))
    return jnp.where(count > 0, -crf.log_probability(scores, matches, **options), 0) / count.clip(1)


def pair_terms(
    scored: Scored, matches: Shaped[Array, "batch query template"]
) -> dict[str, Float[Array, " batch"]]:
    """A reference may match residues that an alignment is kept from, so none is forbidden."""
    learned: crf.Options = {**scored.options, "forbid": None}
    plain: crf.Options = {**learned, "gaps": None, "transitions": crf.TRANSITIONS}
    count = matches.sum((1, 2))
    return {
        "likelihood": surprise(scored.scores, matches, learned),
        "product_likelihood": surprise(scored.products, matches, plain),
        "missed": (count - (scored.marginals * matches).sum((1, 2))) / count.clip(1),
    }


def weighted(terms: Mapping[str, Array], weights: Mapping[str, float] = PAIR_WEIGHTS) -> Array:
    return jnp.asarray(sum(weights[name] * term for name, term in terms.items()))
