"""Vectors at a byte an element, as template libraries keep them."""

from typing import Any

import numpy as np
from jaxtyping import Float, Int8

STEPS_PER_OCTAVE = 8


def quantise(vectors: Float[np.ndarray, "row width"]) -> Int8[np.ndarray, "row width+1"]:
    """Each row has its own scale, whose logarithm is its last byte."""
    largest = abs(vectors).max(1, keepdims=True) + 1e-4
    exponents = np.ceil(STEPS_PER_OCTAVE * np.log2(largest)).clip(-127, 127)
    levels = np.round(vectors * (127 / 2 ** (exponents / STEPS_PER_OCTAVE)))
    return np.hstack([levels, exponents]).astype(np.int8)


def dequantise(levels: Int8[Any, "*rows width+1"]) -> Float[Any, "*rows width"]:
    """In NumPy or in JAX."""
    scales = 2 ** (levels[..., -1:].astype(np.float32) / STEPS_PER_OCTAVE) / 127
    return levels[..., :-1] * scales
