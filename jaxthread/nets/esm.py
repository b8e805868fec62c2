"""ESM-2 (Lin et al., Science 2023) in Flax.

Parameters keep the publisher's names and [out, in] layout, so its safetensors load as they are.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import unflatten_dict
from jaxtyping import Array, Float, Int

from jaxthread.features.residues import LETTERS

VOCABULARY = (
    *("<cls>", "<pad>", "<eos>", "<unk>"),
    *"LAGVSERTIDPKQNFYMHWCXBUZO.-",
    *("<null_1>", "<mask>"),
)
TOKENS = np.array([VOCABULARY.index(letter) for letter in LETTERS])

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


class Linear(nn.Module):
    features: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        weight = self.param("weight", nn.initializers.normal(0.02), (self.features, x.shape[-1]))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        rows = x.reshape(-1, x.shape[-1]).astype(weight.dtype)
        return (rows @ weight.T + bias.astype(weight.dtype)).reshape(*x.shape[:-1], -1)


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
    turned = jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)
    return turned.astype(x.dtype)


def rows_at_once(tokens: int) -> int:
    """A CPU takes a long protein's attention in bands of rows, which stay in its cache."""
    fitting = [rows for rows in (64, 32) if tokens % rows == 0 and tokens >= 4 * rows]
    return fitting[0] if fitting and jax.default_backend() == "cpu" else tokens


def exactly(subscripts: str, first: Array, second: Array) -> Array:
    """A product whose result is not rounded to 16 bits, even if its factors are."""
    wide = jnp.promote_types(first.dtype, jnp.float32)
    return jnp.einsum(subscripts, first, second, preferred_element_type=wide)


def attention_of(
    query: Float[Array, "batch head row dim"],
    key: Float[Array, "batch head token dim"],
    lengths: Int[Array, " batch"],
) -> Float[Array, "batch head row token"]:
    padding = jnp.where(jnp.arange(key.shape[2]) < lengths[:, None] + 2, 0.0, -1e30)
    logits = exactly("bhid,bhjd->bhij", query, key)
    return jax.nn.softmax(logits + padding[:, None, None]).astype(query.dtype)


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
        mixing = jnp.broadcast_to(projection.T.astype(maps.dtype), (batch, *projection.T.shape))
        mixed = (mixing @ attention.reshape(batch, heads, -1)).reshape(maps.shape[1:])
        weights = jnp.broadcast_to(own(is_residue, axis=1)[:, None, None], (batch, heads, 1, rows))
        by_column = exactly("bhki,bhij->bhkj", weights, attention)[:, :, 0]
        sums = exactly("bhij,bj->bhi", attention, is_residue), by_column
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


def run_block(heads: int, params: Any, *inputs: Any) -> Any:
    return Block(heads).apply({"params": params}, *inputs)


compiled_block = jax.jit(run_block, static_argnums=0, donate_argnums=4)


@partial(jax.jit, static_argnums=(0, 1))
def scan_blocks(
    heads: int,
    layers: tuple[int, ...],
    blocks: list[Any],
    x: Array,
    lengths: Array,
    maps: Array | None,
    projection: Array | None,
) -> tuple[list[Array], Array | None, Any]:
    """Compiled, or a `grad` outside `jit` would trace and compile the scan again at each call."""

    @jax.checkpoint
    def layer(carry: Any, own: Any) -> tuple[Any, Any]:
        x, maps, sums = run_block(heads, own[0], carry[0], lengths, carry[1], own[1])
        return (x, maps), (x, sums)

    # The barrier keeps XLA from stacking closed-over weights while it compiles.
    stacked = jax.tree.map(lambda *a: jnp.stack(a), *jax.lax.optimization_barrier(blocks))
    (_, maps), (every, sums) = jax.lax.scan(layer, (x, maps), (stacked, projection))
    return [every[number - 1] for number in layers], maps, sums


@partial(jax.jit, static_argnums=3)
def read_in(
    table: Array, residues: Array, lengths: Array, mixtures: int | None
) -> tuple[Float[Array, "batch token width"], Array | None]:
    """The tokens' embeddings, padded to a multiple of 16, and empty maps for `attend`."""
    batch, count, letters = residues.shape
    size, wide = -(-(count + 2) // 16) * 16, table.astype(jnp.float32)
    x = jnp.matmul(residues, wide[TOKENS[:letters]], precision="highest")
    x = jnp.pad(x, [(0, 0), (1, size - count - 1), (0, 0)])
    position, rows = jnp.arange(size)[:, None], rows_at_once(size)
    for token, place in (("<cls>", 0), ("<eos>", lengths[:, None, None] + 1)):
        x = jnp.where(position == place, wide[VOCABULARY.index(token)], x)
    maps = mixtures and jnp.zeros((size // rows, batch, mixtures, rows, size), table.dtype)
    return x * KEPT_TOKENS, None if mixtures is None else jnp.asarray(maps)


def encode(
    config: EsmConfig,
    layers: tuple[int, ...],
    params: dict[str, Any],
    residues: Float[Any, "batch residue letter"],
    lengths: Int[Any, " batch"],
    projection: Float[Any, "layer head mixture"] | None,
) -> tuple[Array, Array | None]:
    """Those layers' outputs, and the mixtures of attention maps. The residues may be soft.

    Called by itself, it compiles one block and calls that for each layer, which copies no weights.
    Inside a transformation the layers are one rematerialised scan, which is traced once.
    """
    mixtures = None if projection is None else projection.shape[-1]
    x, maps = read_in(params["table"], residues, lengths, mixtures)
    blocks = [params[f"layer{layer}"] for layer in range(config.depth)]
    if any(isinstance(a, jax.core.Tracer) for a in jax.tree.leaves((x, blocks, projection))):
        hidden, maps, sums = scan_blocks(config.heads, layers, blocks, x, lengths, maps, projection)
    else:
        hidden, sums = [], []
        for number, block in enumerate(blocks, 1):
            mixing = None if projection is None else projection[number - 1]
            x, maps, totals = compiled_block(config.heads, block, x, lengths, maps, mixing)
            sums.append(totals)
            hidden += [x] * (number in layers)
    norm = params["final_norm"] if layers[-1] == config.depth else None
    found: tuple[Array, Any] = read_out(residues.shape[1], hidden, norm, maps, sums, projection)
    return found


@partial(jax.jit, static_argnums=0)
def read_out(
    count: int, hidden: list[Array], norm: Any, maps: Any, sums: Any, projection: Any
) -> tuple[Array, Array | None]:
    """Without the end tokens. The top layer passes its normalisation. The maps are symmetrised,
    less their average-product correction, as in ESM-2's contact head."""
    kept = slice(1, count + 1)
    if norm is not None:
        hidden = [*hidden[:-1], jnp.asarray(Norm().apply({"params": norm}, hidden[-1]))]
    if maps is not None:
        totals = jax.lax.collapse(jnp.asarray(sums).swapaxes(0, 1), 1, 3)
        shares = totals / (totals.sum(-1, keepdims=True) + 1e-9)
        weighed = jnp.einsum("hk,bhi->bkih", jax.lax.collapse(projection, 0, 2), shares)
        maps = jax.lax.collapse(jnp.moveaxis(maps, 0, 2), 2, 4).astype(totals.dtype)
        maps = maps + maps.mT - jnp.einsum("bkih,bhj->bkij", weighed, totals)
        maps = jnp.moveaxis(maps, 1, -1)[:, kept, kept]
    return jnp.stack(hidden, axis=2)[:, kept], maps


def parameters(tensors: Mapping[str, Any], config: EsmConfig) -> dict[str, Any]:
    """`encode`'s parameters from the tensors of a Hugging Face `EsmForMaskedLM` checkpoint."""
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
