"""The 2D network over one protein's pairs of residues.

It works on patches of 2 x 2 cells. For the same arithmetic that doubles its width and its reach,
and a CPU multiplies the wider matrices much faster.
"""

from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxthread.nets.resnets import DILATIONS, rematerialised, silent_dense


@dataclass(frozen=True)
class PatchConfig:
    pair_width: int = 64
    pair_blocks: int = 5
    narrowing: int = 1
    """A block's convolution has `pair_width` over this many outputs."""
    averages: int = 2
    triangle_width: int = 0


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


class Triangles(nn.Module):
    """For each i and j, the sum over k of one side's edge to k times the other's."""

    dtype: Any = None

    def __call__(self, left: Array, right: Array) -> Float[Array, "batch n n channel"]:
        first, second = (jnp.moveaxis(a.astype(self.dtype or a.dtype), 3, 1) for a in (left, right))
        return jnp.moveaxis(first @ second.mT, 1, 3)


class PairBlock(nn.Module):
    """A convolution, beside two forms of the triangle rule.

    Averages say that i is about as far from j as i's neighbours are. Triangles are the gated
    multiplicative update of Jumper et al. (Nature 2021), along rows and columns by turns.
    """

    config: PatchConfig
    number: int

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch n n width"], mask: Float[Array, "batch n"]
    ) -> Float[Array, "batch n n width"]:
        config, (batch, size, _, width) = self.config, x.shape
        real = (mask[:, :, None] * mask[:, None])[..., None]
        h = nn.RMSNorm(use_scale=False)(x) * real
        dilation = DILATIONS[self.number % 2]
        found = [nn.relu(nn.Conv(width // config.narrowing, (3, 3), kernel_dilation=dilation)(h))]
        if config.averages:
            nearness = nn.Dense(config.averages)(h)
        for head in range(config.averages):
            weights = jax.nn.softmax(2 * nearness[..., head] + 1e4 * (mask[:, None] - 1))
            values = nn.Dense(width // 4, use_bias=False)(h).reshape(batch, size, -1)
            averaged = (weights @ values).reshape(batch, size, size, -1)
            found += [averaged, averaged.swapaxes(1, 2)]
        if config.triangle_width:
            # With no bias, the padding's edges stay zero.
            parts = jnp.split(nn.Dense(5 * config.triangle_width, use_bias=False)(h), 5, -1)
            edges = [parts[k] * nn.sigmoid(parts[k + 1] - 1) for k in (0, 2)]
            closed = Triangles()(*(e.swapaxes(1, 2) if self.number % 2 else e for e in edges))
            found.append(nn.RMSNorm(1e-2, use_scale=False)(closed) * nn.sigmoid(parts[4]))
        return x + silent_dense(width)(jnp.concatenate(found, -1))


class PatchNet(nn.Module):
    """From features of each cell and of each residue, new ones for each cell, half as wide."""

    config: PatchConfig

    @nn.compact
    def __call__(self, cells: Array, x: Array, mask: Float[Array, "batch residue"]) -> Array:
        width, blocks, size = self.config.pair_width, self.config.pair_blocks, mask.shape[1]
        none, even = (0, 0), (0, size % 2)
        cells = cells * (mask[:, :, None] * mask[:, None])[..., None]
        patches = to_patches(jnp.pad(cells, [none, even, even, none]))
        couples = jnp.pad(x, [none, even, none]).reshape(len(x), patches.shape[1], -1)
        rows, columns = (nn.Dense(width)(couples / 2) for _ in range(2))
        z = nn.Dense(width)(patches) + rows[:, :, None] + columns[:, None]
        for block in range(blocks):
            step = rematerialised(PairBlock.__call__, blocks)
            z = step(PairBlock(self.config, block), z, mask[:, ::2])
        found = nn.Dense(2 * width)(jnp.concatenate([nn.RMSNorm()(z), patches], -1))
        return to_cells(found)[:, :size, :size]
