"""Residual networks over residues and over pairs of them. None lets padding reach a real cell."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxthread.features.shape import Shape

DILATIONS = (1, 2, 4)
MOST_KEPT_BLOCKS = 12
"""A deeper stack of 2D blocks keeps only each block's input for the gradient, and runs it again."""


def rematerialised(block: Callable[..., Array], depth: int) -> Callable[..., Array]:
    """`block` takes its parent module, then arrays."""
    return nn.remat(block) if depth > MOST_KEPT_BLOCKS else block


def residue_mask(length: Int[Array, " batch"], size: int) -> Float[Array, "batch residue"]:
    return (jnp.arange(size) < length[:, None]).astype(jnp.float32)


def dot(query: Array, template: Array) -> Float[Array, "batch query template"]:
    return jnp.einsum("bic,bjc->bij", query, template)


def silent_dense(features: int) -> nn.Dense:
    """The last layer of a residual branch, which adds nothing until it is trained."""
    return nn.Dense(features, kernel_init=nn.initializers.zeros)


def small_dense(features: int, name: str | None = None) -> nn.Dense:
    start = nn.initializers.variance_scaling(0.1, "fan_in", "normal")
    return nn.Dense(features, kernel_init=start, name=name)


def dropout(x: Array, rate: float, key: Array | None) -> Array:
    """As `nn.Dropout`, from one random byte an element: a CPU's generator is slow."""
    if key is None or rate == 0:
        return x
    words = jax.random.bits(key, (*x.shape[:-1], x.shape[-1] // 4), jnp.uint32)
    draws = jnp.concatenate([(words >> shift) & 255 for shift in (0, 8, 16, 24)], -1)
    threshold = round(rate * 256)
    return jnp.where(draws >= threshold, x * (256 / (256 - threshold)), 0)


class ResNet1D(nn.Module):
    """Dilated convolutions along the chain. Every other block also reads the contacts."""

    blocks: int

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "batch residue width"],
        mask: Float[Array, "batch residue"],
        contacts: Float[Array, "batch residue residue"],
    ) -> Float[Array, "batch residue width"]:
        size, width = x.shape[1:]
        # Many faint contacts would drown the real ones in a long protein.
        strong = nn.relu(contacts - 0.1)
        shares = strong / (strong.sum(-1, keepdims=True) + 2)
        for block in range(self.blocks):
            step = DILATIONS[block % len(DILATIONS)]
            h = nn.LayerNorm()(x) * mask[..., None]
            padded = jnp.pad(h, [(0, 0), (step, step), (0, 0)])
            taps = [padded[:, :size], h, padded[:, 2 * step :], *([shares @ h] * (block % 2))]
            x = x + silent_dense(width)(nn.relu(nn.Dense(width)(jnp.concatenate(taps, -1))))
        return nn.LayerNorm()(x) * mask[..., None]


class ResNet2D(nn.Module):
    blocks: int
    dilated: bool = False

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch row column width"], mask: Float[Array, "batch row column"]
    ) -> Float[Array, "batch row column width"]:
        width = x.shape[-1]

        for number in range(self.blocks):
            step = DILATIONS[number % len(DILATIONS)] if self.dilated else 1

            def block(_: nn.Module, x: Array, step: int = step) -> Array:
                h = nn.Conv(width, (3, 3), kernel_dilation=step)(nn.relu(x) * mask[..., None])
                return x + silent_dense(width)(nn.relu(h))

            x = rematerialised(block, self.blocks)(self, x)
        return nn.relu(x)


class GeometryNet(nn.Module):
    """Message passing over each residue's nearest neighbours in space."""

    width: int
    rounds: int

    @nn.compact
    def __call__(self, shape: Shape) -> Float[Array, "batch residue width"]:
        half = self.width // 2
        x = nn.Dense(self.width)(nn.relu(nn.Dense(self.width)(shape.local)))
        for _ in range(self.rounds):
            own, offered = jnp.split(nn.Dense(2 * half)(nn.LayerNorm()(x)), 2, axis=-1)
            heard = jax.vmap(lambda values, index: values[index])(offered, shape.neighbours)
            messages = nn.relu(nn.Dense(half)(shape.edges) + heard + own[:, :, None])
            # XLA's CPU backend adds slices far faster than it reduces a middle axis.
            each = range(messages.shape[2])
            mean = sum(messages[:, :, k] * shape.shares[:, :, k, None] for k in each)
            x = x + nn.Dense(self.width)(2 * jnp.asarray(mean))
        return nn.LayerNorm()(x)
