"""The query's distances, predicted from the language model's attention maps and embeddings.

The 2D ResNet works on patches of 2 x 2 cells. For the same arithmetic that doubles its width and
its reach, and a CPU multiplies the wider matrices much faster.
"""

from dataclasses import dataclass
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxthread.features.inputs import QueryInputs
from jaxthread.nets.contacts import may_touch, separation_classes, separations
from jaxthread.nets.encoders import EvidenceNet, mask_of
from jaxthread.nets.resnets import DILATIONS, ResNet1D, dot, rematerialised, silent_dense
from jaxthread.values.distances import BINS

TRACE_EDGES = np.array([5.5, 7.0, 9.0, 12.0, 16.0, 20.0, 26.0])
"""Coarse bins for the C-alphas. They reach past the distogram's, to tell of the overall shape."""
CHANNELS = BINS + len(TRACE_EDGES) + 1
CONTACT_BIAS = -3.0
"""About that of ESM-2's own contact head, whose logit is attention mixture 0."""


@dataclass(frozen=True)
class DistogramConfig:
    width: int = 128
    blocks: int = 2
    products: int = 6
    pair_width: int = 64
    pair_blocks: int = 5
    dropout: float = 0.2


class DistanceLogits(NamedTuple):
    beta: Float[Array, "batch residue residue bin"]
    alpha: Float[Array, "batch residue residue trace_bin"]


def to_patches(cells: Float[Array, "batch n n c"]) -> Float[Array, "batch n/2 n/2 4*c"]:
    batch, size, _, channels = cells.shape
    grid = cells.reshape(batch, size // 2, 2, size // 2, 2 * channels)
    return grid.swapaxes(2, 3).reshape(batch, size // 2, size // 2, -1)


def to_cells(patches: Float[Array, "batch n n 4*c"]) -> Float[Array, "batch 2*n 2*n c"]:
    batch, size, _, _ = patches.shape
    return (
        patches.reshape(batch, size, size, 2, -1)
        .swapaxes(2, 3)
        .reshape(batch, 2 * size, 2 * size, -1)
    )


class PairBlock(nn.Module):
    """A convolution, beside the triangle rule: i is about as far from j as i's neighbours are."""

    dilation: int
    heads: int = 2

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch n n width"], mask: Float[Array, "batch n"]
    ) -> Float[Array, "batch n n width"]:
        batch, size, _, width = x.shape
        h = nn.RMSNorm(use_scale=False)(x) * (mask[:, :, None] * mask[:, None])[..., None]
        found = [nn.Conv(width, (3, 3), kernel_dilation=self.dilation)(h)]
        nearness = nn.Dense(self.heads)(h)
        for head in range(self.heads):
            weights = jax.nn.softmax(2 * nearness[..., head] + 1e4 * (mask[:, None] - 1))
            values = nn.Dense(width // 4, use_bias=False)(h).reshape(batch, size, -1)
            averaged = (weights @ values).reshape(batch, size, size, -1)
            found += [averaged, averaged.swapaxes(1, 2)]
        return x + silent_dense(width)(jnp.concatenate([nn.relu(found[0]), *found[1:]], -1))


class PatchNet(nn.Module):
    """From features of each cell and of each residue, new ones for each cell, half as wide."""

    width: int
    blocks: int

    @nn.compact
    def __call__(self, cells: Array, x: Array, mask: Float[Array, "batch residue"]) -> Array:
        patches = to_patches(cells * (mask[:, :, None] * mask[:, None])[..., None])
        couples = x.reshape(len(x), x.shape[1] // 2, -1)
        rows, columns = (nn.Dense(self.width)(couples / 2) for _ in range(2))
        z = nn.Dense(self.width)(patches) + rows[:, :, None] + columns[:, None]
        for block in range(self.blocks):
            step = rematerialised(PairBlock.__call__, self.blocks)
            z = step(PairBlock(DILATIONS[block % 2]), z, mask[:, ::2])
        return to_cells(nn.Dense(2 * self.width)(jnp.concatenate([nn.RMSNorm()(z), patches], -1)))


class DistogramNet(nn.Module):
    """Pass a "dropout" key to train with dropout. The padded length must be even."""

    config: DistogramConfig

    @nn.compact
    def __call__(self, inputs: QueryInputs) -> DistanceLogits:
        config, attention = self.config, inputs.attention.astype(jnp.float32)
        batch, size = attention.shape[:2]
        mask = mask_of(inputs.evidence)
        contacts = nn.sigmoid(attention[..., 0] + CONTACT_BIAS) * may_touch(mask)[:, :, 0]
        x = EvidenceNet(config.width, config.dropout, name="evidence")(inputs.evidence)
        x = ResNet1D(config.blocks)(x, mask, contacts)

        left, right = (
            jnp.split(nn.Dense(24 * config.products)(x) / 3, config.products, -1) for _ in range(2)
        )
        products = jnp.stack([dot(*pair) for pair in zip(left, right, strict=True)], -1)
        order = jnp.stack([jnp.sign(separations(size)), jnp.log1p(abs(separations(size))) / 3], -1)
        apart = jnp.concatenate([separation_classes(size), order], -1)
        # Attention has a long tail, which would swamp the first steps of training.
        maps = [attention * jax.lax.rsqrt(1 + abs(attention) / 2), products]
        cells = jnp.concatenate([*maps, jnp.broadcast_to(apart, (batch, *apart.shape))], -1)
        h = nn.relu(PatchNet(config.pair_width, config.pair_blocks)(cells, x, mask))
        logits = nn.Dense(CHANNELS)(h + h.swapaxes(1, 2))
        return DistanceLogits(logits[..., :BINS], logits[..., BINS:])

    def predict(self, inputs: QueryInputs) -> Float[Array, "batch residue residue channel"]:
        """The probabilities of the paper's bins, then of the C-alphas' coarse ones."""
        shares = [jax.nn.softmax(logits) for logits in self(inputs)]
        return jnp.concatenate(shares, -1).astype(jnp.float16)
