"""Features at a byte each. They are packed in NumPy, and unpacked in NumPy or in JAX."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int8

from jaxthread.runtime.padding import pad

ATTENTION_UNIT, ATTENTION_STEPS = 0.25, 20
"""Attention has a long tail, so its levels are even only near zero. They reach to 70."""


class Packed(NamedTuple):
    hidden: Int8[Any, "*batch residue layer width"]
    ranges: Float[Any, "*batch 2 layer width"]
    """Each channel's middle, and the size of its steps."""
    pairs: Int8[Any, "*batch cell channel"]
    """The lower triangle of the attention or of the distogram, by rows."""
    disorder: Float[Any, " residue"] | None = None

    def padded(self, size: int) -> "Packed":
        return Packed(pad(self.hidden, size), self.ranges, pad(self.pairs, size * (size + 1) // 2))


def pack(hidden: np.ndarray, maps: np.ndarray, probabilities: bool) -> Packed:
    low, high = hidden.min(0), hidden.max(0)
    ranges = np.array([(low + high) / 2, (high - low) / 254 + 1e-6], np.float32)
    cells = maps[np.tril_indices(len(hidden))].astype(np.float32)
    if probabilities:
        levels = 254 * np.sqrt(cells) - 127
    else:
        levels = ATTENTION_STEPS * np.arcsinh(cells / ATTENTION_UNIT)
    rounded = (
        a.round().clip(-127, 127).astype(np.int8)
        for a in ((hidden - ranges[0]) / ranges[1], levels)
    )
    return Packed(next(rounded), ranges, next(rounded))


def unpack(packed: Packed, probabilities: bool) -> tuple[Any, Any]:
    """The hidden states and the maps. What they hold in the padding means nothing."""
    xp, ranges = packed.pairs.__array_namespace__(), packed.ranges[..., None, :, :, :]
    position = xp.arange(packed.hidden.shape[-3])
    row, column = xp.maximum(position, position[:, None]), xp.minimum(position, position[:, None])
    levels = packed.pairs[..., row * (row + 1) // 2 + column, :].astype(np.float32)
    if probabilities:
        maps = ((levels + 127) / 254) ** 2
    else:
        maps = ATTENTION_UNIT * xp.sinh(levels / ATTENTION_STEPS)
    return ranges[..., 0, :, :] + packed.hidden * ranges[..., 1, :, :], maps
