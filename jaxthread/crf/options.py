"""The keywords that every CRF function takes, and their translation into a batch of lattices."""

import math
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, get_args

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float

from jaxthread.crf.lattice import Lattice

Ends = Literal["local", "global", "semiglobal"]
Table = tuple[tuple[float, ...], ...]

TRANSITIONS: Table = ((0.5, -5.0, -5.0), (0.0, -1.0, -2.0), (0.0, -math.inf, -1.0))
"""NDThreader's table. Rows are from M, X and Y; columns are to M, X and Y."""


def affine_gaps(opening: ArrayLike, extension: ArrayLike) -> Float[Array, "*batch 3 3"]:
    """Transitions under which a gap of k residues scores `opening + (k - 1) * extension`."""
    opening, extension = jnp.broadcast_arrays(opening, extension)
    free = jnp.zeros_like(opening)
    rows = (free, opening, opening), (free, extension, opening), (free, free - jnp.inf, extension)
    return jnp.stack([jnp.stack(row, -1) for row in rows], -2)


class Options(TypedDict, total=False):
    """Each array broadcasts to the shape given. Whatever lies past the true lengths is ignored."""

    query_lengths: ArrayLike | None
    """[*batch]"""
    template_lengths: ArrayLike | None
    """[*batch]"""
    transitions: ArrayLike | Table
    """[*batch, 3, 3], laid out as `TRANSITIONS`. Y to X is never allowed, whatever its entry."""
    cell_transitions: ArrayLike | None
    """[*batch, query, template, 3, 3], added to `transitions` on leaving that cell."""
    gaps: ArrayLike | None
    """[*batch, query, template, 2]: the emissions of X and Y."""
    ends: Ends
    forbid: ArrayLike | None
    """[*batch, query, template], true for pairs that no alignment may match."""
    force: ArrayLike | None
    """[*batch, query, template], true for pairs that every alignment must match."""


def as_float(scores: ArrayLike) -> Array:
    """At least 32 bits."""
    array = jnp.asarray(scores)
    return array.astype(jnp.promote_types(array.dtype, jnp.float32))


@dataclass(frozen=True)
class Problem:
    """Lattices along one batch axis. For global ends they have a border of one cell all round."""

    lattices: Lattice
    shape: tuple[int, ...]
    """Of the caller's scores."""
    inside: Bool[Array, "batch query template"]
    corners: Bool[Array, "batch query+2 template+2"] | None

    def per_pair(self, values: Float[Array, " batch"]) -> Float[Array, "*batch"]:
        return values.reshape(self.shape[:-2])

    def on_lattice(self, matches: ArrayLike) -> Array:
        matched = cells(jnp.asarray(matches) != 0, self.shape) & self.inside
        return matched if self.corners is None else bordered(matched) | self.corners

    def off_lattice(self, matched: Array) -> Float[Array, "*batch query template"]:
        if self.corners is not None:
            matched = matched[:, 1:-1, 1:-1] & self.inside
        return matched.reshape(self.shape).astype(self.lattices.matches.dtype)


def cells(values: Any, shape: tuple[int, ...], *trailing: int, dtype: Any = None) -> Array:
    """Broadcast to `shape + trailing`, and flatten the batch axes."""
    full = jnp.broadcast_to(jnp.asarray(values, dtype), (*shape, *trailing))
    return full.reshape(math.prod(shape[:-2]), *shape[-2:], *trailing)


def bordered(array: Array, **how: Any) -> Array:
    return jnp.pad(array, [(0, 0), (1, 1), (1, 1)] + [(0, 0)] * (array.ndim - 3), **how)


def anchored(lattices: Lattice, force: Array) -> Lattice:
    """Each path must reach a forced pair's row, and can cross that row only by that match."""
    anchors = force.any(2, keepdims=True)
    only = force & (force.sum(2, keepdims=True) == 1)
    passed = jnp.cumsum(anchors, 1)
    gaps = jnp.zeros(2, lattices.matches.dtype) if lattices.gaps is None else lattices.gaps
    everywhere = jnp.ones_like(force)
    return Lattice(
        jnp.where(anchors & ~only, -jnp.inf, lattices.matches),
        jnp.where(jnp.stack([anchors & everywhere, ~everywhere], -1), -jnp.inf, gaps),
        lattices.transitions,
        (passed == anchors) & (everywhere if lattices.can_start is None else lattices.can_start),
        (passed == passed[:, -1:]) & (everywhere if lattices.can_end is None else lattices.can_end),
    )


def pose(scores: ArrayLike, options: Options) -> Problem:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unknown keywords {sorted(unknown)}; see jaxthread.crf.Options")
    ends = options.get("ends", "local")
    if ends not in get_args(Ends):
        raise ValueError(f"ends must be one of {get_args(Ends)}, not {ends!r}")
    scores = as_float(scores)
    chex.assert_shape(scores, (..., None, None))
    shape, dtype = scores.shape, scores.dtype
    if 0 in shape[-2:]:
        raise ValueError(f"scores need at least one row and one column, but have shape {shape}")

    def true_lengths(given: ArrayLike | None, size: int) -> Array:
        # In a narrow type such as uint8, the size itself would wrap around.
        lengths = jnp.minimum(jnp.asarray(size if given is None else given).astype(int), size)
        return jnp.broadcast_to(lengths, shape[:-2]).reshape(-1, 1, 1)

    rows = true_lengths(options.get("query_lengths"), shape[-2])
    columns = true_lengths(options.get("template_lengths"), shape[-1])
    row, column = jnp.ogrid[: shape[-2], : shape[-1]]
    inside = (row < rows) & (column < columns)

    matches = cells(scores, shape)
    if any(options.get(name) is not None for name in ("query_lengths", "template_lengths")):
        matches = jnp.where(inside, matches, -jnp.inf)
    if (forbid := options.get("forbid")) is not None:
        matches = jnp.where(cells(forbid, shape, dtype=bool), -jnp.inf, matches)
    gaps = None
    if (given := options.get("gaps")) is not None:
        gaps = jnp.where(inside[..., None], cells(given, shape, 2, dtype=dtype), 0)
    table = cells(options.get("transitions", TRANSITIONS), (*shape[:-2], 3, 3), dtype=dtype)
    if (given := options.get("cell_transitions")) is not None:
        varying = jnp.where(inside[..., None, None], cells(given, shape, 3, 3, dtype=dtype), 0)
        table = table[:, None, None] + varying
    force = options.get("force")
    force = None if force is None else cells(force, shape, dtype=bool) & inside

    corners = None
    lattices = Lattice(matches, gaps, table, None, None)
    if ends == "semiglobal":
        lattices = lattices._replace(
            can_start=inside & ((row == 0) | (column == 0)),
            can_end=(row == rows - 1) | (column == columns - 1),
        )
    elif ends == "global":
        # A local alignment between two extra matches, one before both proteins and one after.
        row, column = jnp.ogrid[: shape[-2] + 2, : shape[-1] + 2]
        end = (row == rows + 1) & (column == columns + 1)
        start = jnp.broadcast_to((row == 0) & (column == 0), end.shape)
        corners = start | end
        lattices = Lattice(
            jnp.where(corners, 0, bordered(matches, constant_values=-jnp.inf)),
            None if gaps is None else bordered(gaps, mode="edge"),
            table if table.ndim == 3 else bordered(table, mode="edge"),
            start,
            end,
        )
        force = None if force is None else bordered(force)
    if force is not None:
        lattices = anchored(lattices, force)
    return Problem(vary_alike(lattices), shape, inside, corners)


def vary_alike(lattices: Lattice) -> Lattice:
    """Inside `shard_map`, mark every array as differing between devices if any of them does."""
    zero = sum(jnp.zeros_like(leaf, jnp.int32, shape=()) for leaf in jax.tree.leaves(lattices))
    alike: Lattice = jax.tree.map(lambda leaf: leaf + jnp.asarray(zero, leaf.dtype), lattices)
    return alike
