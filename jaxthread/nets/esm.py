"""ESM-2 (Lin et al., Science 2023) as a Flax module.

Parameters keep the publisher's names and [out, in] layout, so its safetensors load as they are.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.traverse_util import unflatten_dict
from jaxtyping import Array, Bool, Float, Int

VOCABULARY = (
    *("<cls>", "<pad>", "<eos>", "<unk>"),
    *"LAGVSERTIDPKQNFYMHWCXBUZO.-",
    *("<null_1>", "<mask>"),
)
WINDOW = 1022
"""The most residues that ESM-2 saw at once in training."""

# Training zeroed 15% x 80% of the token embeddings; inference scales by the share that was kept.
KEPT_TOKENS = 0.88
BLOCK_PARTS = (
    *(f"attention.{part}" for part in ("LayerNorm", "output.dense")),
    *(f"attention.self.{part}" for part in ("query", "key", "value")),
    *("LayerNorm", "intermediate.dense", "output.dense"),
)


@dataclass(frozen=True)
class EsmConfig:
    width: int
    depth: int
    heads: int


class EsmOutput(NamedTuple):
    hidden: Float[Array, "batch residue layer width"]
    """The chosen layers' outputs. The top layer's has passed the final normalisation."""
    attention: Float[Array, "batch residue residue projection"] | None


class Linear(nn.Module):
    features: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        weight = self.param("weight", nn.initializers.normal(0.02), (self.features, x.shape[-1]))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return (x.reshape(-1, x.shape[-1]) @ weight.T + bias).reshape(*x.shape[:-1], -1)


class Norm(nn.Module):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        weight = self.param("weight", nn.initializers.ones, x.shape[-1:])
        bias = self.param("bias", nn.initializers.zeros, x.shape[-1:])
        return (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(
            x.var(-1, keepdims=True) + 1e-5
        ) * weight + bias


def rotate(x: Float[Array, "batch head token dim"], frequencies: Array) -> Array:
    """Rotary position encoding, which pairs each channel with the one half a head away."""
    angles = jnp.arange(x.shape[-2])[:, None] * frequencies
    first, second = jnp.split(x, 2, axis=-1)
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)


def project_attention(
    attention: Float[Array, "batch head token token"],
    is_residue: Bool[Array, "batch token"],
    projection: Float[Array, "head projection"],
) -> Float[Array, "batch projection token token"]:
    """Mix the heads' maps, less their average-product correction, as ESM-2's contact head does.

    The result plus its transpose is the mix of the symmetrised, corrected maps. Leaving that sum
    to the caller transposes a few maps once, not every head's in every layer.
    """
    weight = is_residue.astype(attention.dtype)
    rows = jnp.einsum("bhij,bj->bhi", attention, weight)
    sums = (rows + (attention * weight[:, None, :, None]).sum(2)) * weight[:, None]
    share = sums / (2 * sums.sum(-1, keepdims=True) + 1e-30)
    batch, heads, tokens, _ = attention.shape
    mixing = jnp.broadcast_to(projection.T, (batch, *projection.T.shape))
    mixed = (mixing @ attention.reshape(batch, heads, -1)).reshape(batch, -1, tokens, tokens)
    return mixed - jnp.einsum("bkih,bhj->bkij", jnp.einsum("hk,bhi->bkih", projection, share), sums)


class Block(nn.Module):
    heads: int

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "batch token width"],
        lengths: Int[Array, " batch"],
        maps: Float[Array, "batch projection token token"] | None,
        projection: Float[Array, "head projection"] | None,
    ) -> tuple[Array, Array | None]:
        batch, tokens, width = x.shape
        position = jnp.arange(tokens)
        normed = Norm(name="attention.LayerNorm")(x)
        query, key, value = (
            Linear(width, name=f"attention.self.{name}")(normed)
            .reshape(batch, tokens, self.heads, -1)
            .swapaxes(1, 2)
            for name in ("query", "key", "value")
        )
        # The checkpoint's frequencies were rounded to 16 bits: the formula would differ by 4e-4.
        dim = query.shape[-1]
        frequencies = self.param("inv_freq", lambda _: 1e4 ** (-jnp.arange(0, dim, 2) / dim))
        query, key = rotate(query * dim**-0.5, frequencies), rotate(key, frequencies)
        logits = jnp.einsum("bhid,bhjd->bhij", query, key)
        padding = jnp.where(position < lengths[:, None] + 2, 0.0, -1e30)
        attention = jax.nn.softmax(logits + padding[:, None, None])
        self.sow("intermediates", "attention", attention)
        attended = (attention @ value).swapaxes(1, 2).reshape(x.shape)
        x = x + Linear(width, name="attention.output.dense")(attended)
        wide = Linear(4 * width, name="intermediate.dense")(Norm(name="LayerNorm")(x))
        x = x + Linear(width, name="output.dense")(wide * (1 + jax.lax.erf(wide * 0.5**0.5)) / 2)
        if maps is not None and projection is not None:
            is_residue = (position > 0) & (position <= lengths[:, None])
            maps = maps + project_attention(attention, is_residue, projection)
        return x, maps


# Applied outside `jit`, the model compiles one block and reuses it for every layer. That starts
# faster than an unrolled stack, and runs faster than a scan, which copies each layer's weights.
CompiledBlock = nn.jit(Block)
CompiledNorm = nn.jit(Norm)


class Esm2(nn.Module):
    """The encoder. Tokens may be soft, and gradients reach them.

    Each row of `tokens` is a distribution over `VOCABULARY`: `<cls>`, `lengths` residues, `<eos>`,
    then any padding. `projection` has one row for each head of each layer.
    """

    config: EsmConfig
    layers: tuple[int, ...]
    """The layers to return, counted from 1."""

    @nn.compact
    def __call__(
        self,
        tokens: Float[Array, "batch token vocabulary"],
        lengths: Int[Array, " batch"],
        projection: Float[Array, "layer head projection"] | None = None,
    ) -> EsmOutput:
        config = self.config
        table = self.param("table", nn.initializers.normal(1.0), (len(VOCABULARY), config.width))
        x = tokens @ table * KEPT_TOKENS
        batch, size, _ = x.shape
        maps = None if projection is None else jnp.zeros((batch, projection.shape[-1], size, size))
        hidden = []
        for layer in range(config.depth):
            mixing = None if projection is None else projection[layer]
            x, maps = CompiledBlock(config.heads, name=f"layer{layer}")(x, lengths, maps, mixing)
            hidden.append(x)
        hidden[-1] = CompiledNorm(name="final_norm")(x)
        return read_out([hidden[layer - 1] for layer in self.layers], maps)


@jax.jit
def read_out(hidden: list[Array], maps: Array | None) -> EsmOutput:
    """Drop the two end tokens' places and symmetrise the maps."""
    if maps is not None:
        maps = jnp.moveaxis(maps + maps.swapaxes(-1, -2), 1, -1)[:, 1:-1, 1:-1]
    return EsmOutput(jnp.stack(hidden, axis=2)[:, 1:-1], maps)


def parameters(tensors: Mapping[str, Any], config: EsmConfig) -> dict[str, Any]:
    """`Esm2`'s variables from the tensors of a Hugging Face `EsmForMaskedLM` checkpoint."""
    flat: dict[tuple[str, ...], Any] = {
        ("table",): tensors["esm.embeddings.word_embeddings.weight"]
    }
    for leaf in ("weight", "bias"):
        flat["final_norm", leaf] = tensors[f"esm.encoder.emb_layer_norm_after.{leaf}"]
    for layer in range(config.depth):
        block, prefix = f"layer{layer}", f"esm.encoder.layer.{layer}"
        flat[block, "inv_freq"] = tensors[f"{prefix}.attention.self.rotary_embeddings.inv_freq"]
        for part, leaf in product(BLOCK_PARTS, ("weight", "bias")):
            flat[block, part, leaf] = tensors[f"{prefix}.{part}.{leaf}"]
    return {"params": unflatten_dict(flat)}
