"""Residues of any number to language-model features, as a pure function."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

from jaxthread.nets import esm

WINDOW = 1022
"""The most residues that ESM-2 saw at once in training."""


@dataclass(frozen=True)
class LanguageConfig:
    """Which language model a set of weights was trained on, and which of its layers they read."""

    repository: str = "facebook/esm2_t30_150M_UR50D"
    layers: tuple[int, ...] = (13, 20, 25, 30)
    width: int = 640


@dataclass(frozen=True)
class TunedConfig:
    layers: int
    """So many top layers come with the weights, and take the place of the publisher's."""


class Embedding(NamedTuple):
    hidden: Float[Any, "*batch residue layer width"]
    attention: Float[Any, "*batch residue residue mixture"] | None
    """Zero for two residues that share no window."""


def window_starts(length: int) -> list[int]:
    """The fewest evenly spaced windows that cover `length` and overlap by half or more."""
    spare = max(0, length - WINDOW)
    count = -(-spare // (WINDOW // 2)) + 1
    return np.linspace(0, spare, count).round().astype(int).tolist()


@partial(jax.jit, static_argnums=1)
def blend(windows: Sequence[Embedding], size: int) -> Embedding:
    """Average overlapping windows, trusting each residue least where it is near a window's end."""
    position = jnp.arange(WINDOW, dtype=jnp.float32)
    trust = jnp.minimum(position + 1, WINDOW - position)

    def average(parts: Sequence[Any], weight: Array, axes: int) -> Array:
        def total(arrays: Sequence[Array]) -> Any:
            return sum(
                jnp.pad(
                    a, [(0, 0), *[(start, size - WINDOW - start)] * axes, *[(0, 0)] * (3 - axes)]
                )
                for start, a in zip(window_starts(size), arrays, strict=True)
            )

        return total([weight * part for part in parts]) / total([weight] * len(parts)).clip(1)

    hidden, maps = zip(*windows, strict=True)
    return Embedding(
        average(hidden, trust[None, :, None, None], 1),
        None if maps[0] is None else average(maps, jnp.outer(trust, trust)[None, ..., None], 2),
    )


class LanguageModel(struct.PyTreeNode):
    """ESM-2 with its parameters. It computes in their type."""

    params: dict[str, Any]
    contact_weight: Float[Any, "layer head"]
    """The mixture that, plus `contact_bias`, gives ESM-2's own contact logits."""
    contact_bias: Float[Any, ""]
    config: esm.EsmConfig = struct.field(pytree_node=False)
    layers: tuple[int, ...] = struct.field(pytree_node=False)
    """Those that it returns, counted from 1."""

    def __call__(
        self,
        residues: Float[Any, "batch residue letter"],
        lengths: Int[Any, " batch"],
        projection: Float[Any, "layer head mixture"] | None = None,
    ) -> Embedding:
        """Past `WINDOW`, the windows are laid over the padding too."""
        size = residues.shape[1]

        def window(start: int) -> Embedding:
            inside = residues[:, start : start + WINDOW], (lengths - start).clip(0, WINDOW)
            return Embedding(
                *esm.encode(self.config, self.layers, self.params, *inside, projection)
            )

        windows = list(map(window, window_starts(size)))
        blended: Embedding = blend(windows, size) if windows[1:] else windows[0]
        return blended
