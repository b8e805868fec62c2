"""ESM-2 (Lin et al., Science 2023) as a Flax module.

Parameters keep the publisher's names and [out, in] layout, so its safetensors load as they are.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.traverse_util import unflatten_dict
from jaxtyping import Array, Float, Int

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


def rows_at_once(tokens: int) -> int:
    """A CPU takes a long protein's attention in bands of rows, which stay in its cache."""
    fitting = [rows for rows in (64, 32) if tokens % rows == 0 and tokens >= 4 * rows]
    return fitting[0] if fitting and jax.default_backend() == "cpu" else tokens


def attention_of(
    query: Float[Array, "batch head row dim"],
    key: Float[Array, "batch head token dim"],
    lengths: Int[Array, " batch"],
) -> Float[Array, "batch head row token"]:
    padding = jnp.where(jnp.arange(key.shape[2]) < lengths[:, None] + 2, 0.0, -1e30)
    return jax.nn.softmax(jnp.einsum("bhid,bhjd->bhij", query, key) + padding[:, None, None])


def attend(
    query: Array,
    key: Array,
    value: Array,
    lengths: Int[Array, " batch"],
    maps: Float[Array, "band batch projection row token"] | None,
    projection: Float[Array, "head projection"] | None,
) -> tuple[Array, Array | None, Float[Array, "batch head token"] | None]:
    """The attended values; `maps` plus the mixed heads; and each head's row plus column sums."""
    batch, heads, tokens, _ = query.shape
    rows, position = rows_at_once(tokens), jnp.arange(tokens)
    is_residue = ((position > 0) & (position <= lengths[:, None])).astype(query.dtype)

    def band(maps: Any, number: Array) -> tuple[Any, Any]:
        own = partial(jax.lax.dynamic_slice_in_dim, start_index=number * rows, slice_size=rows)
        attention = attention_of(own(query, axis=2), key, lengths)
        if projection is None:
            return None, (attention @ value,)
        mixing = jnp.broadcast_to(projection.T, (batch, *projection.T.shape))
        mixed = (mixing @ attention.reshape(batch, heads, -1)).reshape(maps.shape[1:])
        weights = jnp.broadcast_to(own(is_residue, axis=1)[:, None, None], (batch, heads, 1, rows))
        sums = jnp.einsum("bhij,bj->bhi", attention, is_residue), (weights @ attention)[:, :, 0]
        return maps.at[number].add(mixed), (attention @ value, *sums)

    maps, (attended, *sums) = jax.lax.scan(band, maps, jnp.arange(tokens // rows))
    attended = attended.transpose(1, 0, 3, 2, 4).reshape(batch, tokens, -1)
    if projection is None:
        return attended, None, None
    totals = jnp.moveaxis(sums[0], 0, 2).reshape(batch, heads, tokens) + sums[1].sum(0)
    return attended, maps, totals * is_residue[:, None]


class Block(nn.Module):
    heads: int

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "batch token width"],
        lengths: Int[Array, " batch"],
        maps: Array | None,
        projection: Float[Array, "head projection"] | None,
    ) -> tuple[Array, Array | None, Array | None]:
        batch, tokens, width = x.shape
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
        self.sow("intermediates", "heads", (query, key))
        attended, maps, sums = attend(query, key, value, lengths, maps, projection)
        x = x + Linear(width, name="attention.output.dense")(attended)
        wide = Linear(4 * width, name="intermediate.dense")(Norm(name="LayerNorm")(x))
        x = x + Linear(width, name="output.dense")(wide * (1 + jax.lax.erf(wide * 0.5**0.5)) / 2)
        return x, maps, sums


# Applied outside `jit`, the model compiles one block and reuses it for every layer. That starts
# faster than an unrolled stack, and runs faster than a scan, which copies each layer's weights.
CompiledBlock = nn.jit(Block, donate_argnums=3)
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
        rows, maps, outputs, sums = rows_at_once(size), None, {}, []
        if projection is not None:
            maps = jnp.zeros((size // rows, batch, projection.shape[-1], rows, size))
        for layer in range(config.depth):
            mixing = None if projection is None else projection[layer]
            block = CompiledBlock(config.heads, name=f"layer{layer}")
            x, maps, totals = block(x, lengths, maps, mixing)
            sums.append(totals)
            if layer + 1 in self.layers:
                outputs[layer + 1] = x
        outputs[config.depth] = CompiledNorm(name="final_norm")(x)
        return read_out([outputs[layer] for layer in self.layers], maps, sums, projection)


@jax.jit
def read_out(hidden: list[Array], maps: Any, sums: list[Any], projection: Any) -> EsmOutput:
    """Without the end tokens. The maps are symmetrised, less their average-product correction, as
    in ESM-2's contact head."""
    if maps is not None:
        totals = jnp.concatenate(sums, 1)
        shares = totals / (totals.sum(-1, keepdims=True) + 1e-30)
        weighed = jnp.einsum("hk,bhi->bkih", jax.lax.collapse(projection, 0, 2), shares)
        maps = jax.lax.collapse(jnp.moveaxis(maps, 0, 2), 2, 4)
        maps = maps + maps.mT - jnp.einsum("bkih,bhj->bkij", weighed, totals)
        maps = jnp.moveaxis(maps, 1, -1)[:, 1:-1, 1:-1]
    return EsmOutput(jnp.stack(hidden, axis=2)[:, 1:-1], maps)


def parameters(tensors: Mapping[str, Any], config: EsmConfig) -> dict[str, Any]:
    """`Esm2`'s parameters from the tensors of a Hugging Face `EsmForMaskedLM` checkpoint."""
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
    params: dict[str, Any] = unflatten_dict(flat)
    return params
