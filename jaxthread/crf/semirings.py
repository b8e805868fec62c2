"""The two arithmetics that the one recursion runs on: sums of weights, and maxima of scores."""

import math
from functools import reduce
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

LN2 = math.log(2)
# The exponent that stands for a weight of zero. Seven of them add up without overflow.
ZERO_EXPONENT = -(2**28)
LARGEST_EXPONENT = 2**26
"""Alignments may score up to this many bits in size, which is about 4.6e7 nats."""


class Weight(Protocol):
    """A pytree of arrays of one shape, each element the weight of a set of paths."""

    @classmethod
    def of(cls, score: Array) -> Self:
        """The weight `exp(score)`."""

    def times(self, other: Self) -> Self: ...

    def plus(self, *others: Self) -> Self: ...

    def total(self, axis: int) -> Self: ...

    def is_zero(self) -> Array: ...

    def relative_scores(self) -> Array:
        """The logarithms, less a constant that keeps the largest of them precise."""


W = TypeVar("W", bound=Weight)


def masked(weight: W, keep: Array | None) -> W:
    if keep is None:
        return weight
    zero = weight.of(jnp.full((), -jnp.inf, jax.tree.leaves(weight)[0].dtype))
    result: W = jax.tree.map(lambda a, b: jnp.where(keep, a, b), weight, zero)
    return result


class Best(NamedTuple):
    """The score of the best path."""

    score: Array

    @classmethod
    def of(cls, score: Array) -> "Best":
        return cls(score)

    def times(self, other: "Best") -> "Best":
        return Best(self.score + other.score)

    def plus(self, *others: "Best") -> "Best":
        return Best(reduce(lax.max, (other.score for other in others), self.score))

    def total(self, axis: int) -> "Best":
        return Best(self.score.max(axis))

    def is_zero(self) -> Array:
        return self.score == -jnp.inf

    def relative_scores(self) -> Array:
        return self.score


def float_layout(dtype: Any) -> tuple[Any, int, int]:
    """The integer type of the same width, the number of mantissa bits and the exponent's bias."""
    info = jnp.finfo(dtype)
    return jnp.dtype(f"int{info.bits}"), int(info.nmant), int(info.maxexp) - 1


class Sum(NamedTuple):
    """The summed weight of all paths, as `mantissa * 2**exponent`.

    A float32 logarithm near 60,000 has steps of 0.004, too coarse for marginals. This form keeps
    seven digits at any size, and adds with no `exp` or `log`. Only `plus` renormalises.
    """

    mantissa: Array
    exponent: Array

    @classmethod
    def of(cls, score: Array) -> "Sum":
        bits = jnp.clip(score * (1 / LN2), ZERO_EXPONENT, -ZERO_EXPONENT)
        whole = lax.floor(lax.stop_gradient(bits))
        return cls(lax.exp((bits - whole) * LN2), whole.astype(jnp.int32))

    def times(self, other: "Sum") -> "Sum":
        return Sum(self.mantissa * other.mantissa, self.exponent + other.exponent)

    def magnitude(self) -> Array:
        """The floor of the base-2 logarithm."""
        integer, mantissa_bits, bias = float_layout(self.mantissa.dtype)
        bits = lax.bitcast_convert_type(lax.stop_gradient(self.mantissa), integer)
        return self.exponent + (bits >> mantissa_bits).astype(jnp.int32) - bias

    def in_units_of(self, exponent: Array) -> Array:
        """The value over `2**exponent`, which must not be so small that this overflows."""
        integer, mantissa_bits, bias = float_layout(self.mantissa.dtype)
        biased = jnp.maximum(self.exponent - exponent + bias, 0).astype(integer)
        return self.mantissa * lax.bitcast_convert_type(
            biased << mantissa_bits, self.mantissa.dtype
        )

    def plus(self, *others: "Sum") -> "Sum":
        terms = (self, *others)
        top = jnp.maximum(reduce(jnp.maximum, (t.magnitude() for t in terms)), ZERO_EXPONENT)
        return Sum(reduce(jnp.add, (term.in_units_of(top) for term in terms)), top)

    def total(self, axis: int) -> "Sum":
        top = self.exponent.max(axis, keepdims=True)
        return Sum(self.in_units_of(top).sum(axis), top.squeeze(axis))

    def relative_scores(self) -> Array:
        return jnp.log(self.in_units_of(self.exponent.max()))

    def is_zero(self) -> Array:
        return self.exponent < ZERO_EXPONENT // 2

    def log(self) -> Array:
        score = jnp.log(self.mantissa) + self.exponent.astype(self.mantissa.dtype) * LN2
        return jnp.where(self.is_zero(), -jnp.inf, score)

    def share_of(self, whole: "Sum") -> Array:
        """This weight's probability; zero if there is no path at all."""
        empty = whole.is_zero()
        exponent = jnp.where(empty, -ZERO_EXPONENT, whole.exponent)
        return self.in_units_of(exponent) * (1 / jnp.where(empty, 1, whole.mantissa))
