"""The cheap network that searches a whole library. It reads no language model for a template.

It gives each residue a key, whose mean over a protein is compared first, and a short vector, whose
products go through the CRF next.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxthread import crf
from jaxthread.features.inputs import DistanceInputs, StructureArrays
from jaxthread.nets.encoders import EncoderConfig, mask_of
from jaxthread.nets.ndthreader import DistanceEncoders
from jaxthread.nets.pairs import Scored, lattice_of, product_heads
from jaxthread.nets.resnets import small_dense
from jaxthread.runtime.programs import returned

LONGEST_SEEN = 400
"""The head takes longer proteins for this long, since training shows it none."""


@dataclass(frozen=True)
class ScreenConfig(EncoderConfig):
    vector_width: int = 47
    key_width: int = 127


@returned
class Sketch(NamedTuple):
    length: Int[Any, " batch"]
    vectors: Float[Any, "batch residue width"]


@returned
class Screened(NamedTuple):
    sketch: Sketch
    keys: Float[Array, "batch residue key_width"]
    """Zero in the padding."""


class Readout(nn.Module):
    config: ScreenConfig

    @nn.compact
    def __call__(self, x: Array, length: Array, mask: Array) -> Screened:
        hidden = nn.relu(nn.Dense(2 * self.config.width)(x))
        keys = nn.Dense(self.config.key_width)(hidden) * mask[..., None]
        return Screened(Sketch(length, small_dense(self.config.vector_width)(x)), keys)


class Screen(DistanceEncoders):
    config: ScreenConfig

    def setup(self) -> None:
        super().setup()
        self.query_readout, self.template_readout = Readout(self.config), Readout(self.config)

    def __call__(self, query: DistanceInputs, template: StructureArrays) -> Array:
        return self.relatedness(
            self.encode_query(query).sketch, self.encode_template(template).sketch
        )

    def encode_query(self, inputs: DistanceInputs) -> Screened:
        x, _ = self.query_features(inputs)
        return self.query_readout(x, inputs.evidence.length, mask_of(inputs.evidence))

    def encode_template(self, template: StructureArrays) -> Screened:
        x, _ = self.template_features(template)
        return self.template_readout(x, template.length, template.mask)

    @nn.compact
    def relatedness(self, query: Sketch, template: Sketch) -> Float[Array, " batch"]:
        """From log Z, with a price on each match so that a long, poor alignment gains nothing."""
        (products,) = product_heads(query.vectors, template.vectors, 1)
        scale, price = self.param("pricing", nn.initializers.zeros, (2,))
        log_z = crf.log_partition(jnp.exp(scale) * products - price, **lattice_of(query, template))
        sizes = [
            jnp.log(jnp.minimum(side.length, LONGEST_SEEN) / 130) for side in (query, template)
        ]
        strength = jnp.log1p(jax.nn.softplus(log_z) / 10)
        # The hidden layer only sets the slope and offset, so a higher log Z never ranks lower.
        slope, offset = small_dense(2)(jnp.tanh(nn.Dense(16)(jnp.column_stack(sizes)))).T
        return 5 * jnp.exp(slope) * (strength - 1.8) + 3 * offset

    def score(self, query: Sketch, template: Sketch, constraints: crf.Options) -> Scored:
        (products,) = product_heads(query.vectors, template.vectors, 1)
        lattice = lattice_of(query, template, constraints)
        marginals = crf.marginals(products, **lattice)
        return Scored(products, lattice, products, marginals, self.relatedness(query, template))
