"""The compiled functions that aligners call: one protein through a network, and decoding pairs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxthread import crf
from jaxthread.aligners.decoding import Decoder, Ends
from jaxthread.nets.pairs import Scored, scaled
from jaxthread.runtime import programs

CUT = 0.01
"""MaxAcc leaves out pairs less probable than this."""

Score = Callable[[Any, Any, Any, crf.Options], Scored]
"""From the variables, both encodings and the constraints. Equal ones share their compiled code."""


@dataclass(frozen=True)
class Bound:
    """A `Score` that is a module's method of that name."""

    model: nn.Module

    def __call__(self, variables: Any, *arguments: Any) -> Scored:
        scored: Scored = self.model.bind(variables).score(*arguments)
        return scored


def partners_of(matches: Array) -> Array:
    """Each query residue's template residue, or -1."""
    return jnp.where(matches.any(-1), matches.argmax(-1), -1)


@programs.kept(statics=2)
def apply_to_one(model: nn.Module, method: str, variables: Any, *inputs: Any) -> Any:
    outputs = model.apply(variables, *jax.tree.map(lambda a: a[None], inputs), method=method)
    return jax.tree.map(lambda a: a[0], outputs)


@programs.kept(statics=4)
def decode(
    score: Score,
    temperature: float,
    decoder: Decoder,
    ends: Ends,
    variables: Any,
    sides: Any,
    masks: Any,
) -> tuple[Array, ...]:
    """The arrays of `Outputs.of`. A query residue's partner is -1 if it has none."""
    scored = score(variables, sides[0], sides[1], {**masks, "ends": ends})
    scores, options = scaled(scored.scores, scored.options, 1 / temperature)
    marginals = scored.marginals if temperature == 1 else crf.marginals(scores, **options)
    if decoder == "viterbi":
        path = crf.viterbi(scores, **options)
    else:
        path = crf.max_accuracy_path(marginals, CUT * (ends == "local"), **masks)
    levels = jnp.round(255 * marginals.clip(0, 1)).astype(jnp.uint8)
    return partners_of(path.matches), (path.matches * marginals).sum(-1), scored.relatedness, levels
