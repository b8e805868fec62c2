"""ExMachina's score (Makigaki and Ishida, 2020): the share of matches among a cell's neighbours.

A cell's squared distance to a training cell is a sum of a part from its row and a part from its
column. So two matrix products give them all, and each costs one 16-bit addition. No list of
neighbours is ever made: a radius that holds about the right number is found on a sample, and one
pass counts the training cells inside it.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy.linalg import eigh

from jaxthread.values.numbering import runs_of

LEVELS_PER_BIT = 4
"""The training set keeps its log-odds in bytes."""
DIRECTIONS = 16
VARIANCE = 200
"""Of a projected window, in all. It suits the 16-bit distances."""
LARGEST = 16_000
"""A side's squared distance is cut here, so that two of them add up within 16 bits."""
UNROLLED = 16
CHUNK = 256
HALVINGS = 6
SMALL_SAMPLE, LARGE_SAMPLE = 32, 3
"""One training cell in so many."""


@dataclass(frozen=True)
class KnnConfig:
    window: int = 5
    neighbours: int = 1000


class Cells(NamedTuple):
    """In a random order, so that any first so many are a fair sample."""

    rows: Float[Any, "cell direction"]
    columns: Float[Any, "cell direction"]
    labels: Int[Any, " cell"]


def windows(
    log_odds: Float[np.ndarray, "residue 20"], size: int
) -> Float[np.ndarray, "residue window*20"]:
    """Zero past the ends."""
    padded = np.pad(log_odds.astype(np.float32), [(size // 2, size // 2), (0, 0)])
    return np.hstack([padded[start : start + len(log_odds)] for start in range(size)])


def standardised(log_odds: Float[np.ndarray, "residue 20"]) -> Float[np.ndarray, "residue 20"]:
    """With little trace of the alignment's depth or of the protein's composition."""
    rows = log_odds.astype(np.float32)
    rows -= rows.mean(1, keepdims=True)
    rows /= rows.std(1, keepdims=True) + 0.5
    found: np.ndarray = rows - rows.sum(0) / (len(rows) + 50)
    return found


def conserved_directions(first: np.ndarray, second: np.ndarray) -> Float[np.ndarray, "width kept"]:
    """The canonical directions in which matched windows agree most, each weighed by how much."""
    ours, theirs = np.vstack([first, second]), np.vstack([second, first])
    ours, theirs = ours - ours.mean(0), theirs - ours.mean(0)
    spread, shared = (ours.T @ other / len(ours) for other in (ours, theirs))
    agreement, directions = eigh(shared, spread + 0.02 * np.eye(len(spread)))
    weighed = (directions * agreement)[:, -DIRECTIONS:]
    return np.asarray(weighed * np.sqrt(VARIANCE / (ours @ weighed).var(0).sum()), np.float32)


def cells_of(stored: dict[str, np.ndarray], config: KnnConfig) -> tuple[Cells, np.ndarray]:
    """With the directions that they were projected on. Rows of zeros part the stored proteins."""
    table = stored["log_odds"] / LEVELS_PER_BIT
    for protein in runs_of(table.any(1)):
        table[protein] = standardised(table[protein])
    every, labels = windows(table, config.window), stored["labels"].astype(np.int16)
    sides = stored["rows"], stored["columns"]
    directions = conserved_directions(*(every[side[labels > 0]] for side in sides))
    projected = every @ directions
    return Cells(projected[sides[0]], projected[sides[1]], labels), directions


def squared_distances(
    cells: Array, side: Float[Array, "residue width"]
) -> Float[Array, "cell residue"]:
    """In tenths."""
    squares = (cells**2).sum(1)[:, None] + (side**2).sum(1) - 2 * cells @ side.T
    return (10 * squares).clip(0, LARGEST)


def count_within(
    cells: Cells, query: Array, template: Array, radius: Array, stop: int
) -> tuple[Array, Array]:
    """How many of the first `stop` training cells lie within each cell's radius, and matches."""
    limit = radius.clip(0, 2 * LARGEST).astype(jnp.int16)

    def unrolled(counts: Array, block: tuple[Array, ...]) -> tuple[Array, None]:
        for by_row, by_column, weight in zip(*block, strict=True):
            counts += jnp.where(by_row[:, None] + by_column < limit, weight, 0)
        return counts, None

    def chunk(index: Array, totals: tuple[Array, Array]) -> tuple[Array, Array]:
        rows, columns, labels = (
            jax.lax.dynamic_slice_in_dim(a, index * CHUNK, CHUNK) for a in cells
        )
        parts = [
            squared_distances(*side).round().astype(jnp.int16)
            for side in ((rows, query), (columns, template))
        ]
        # One 16-bit sum holds both counts: the matches in its high byte, the others in its low.
        weights = jnp.where(labels > 0, 256, 1).astype(jnp.uint16)
        blocks = tuple(a.reshape(-1, UNROLLED, *a.shape[1:]) for a in (*parts, weights))
        counts = jax.lax.scan(unrolled, jnp.zeros(limit.shape, jnp.uint16), blocks)[0].astype(
            jnp.int32
        )
        return totals[0] + (counts & 255) + (counts >> 8), totals[1] + (counts >> 8)

    found: tuple[Array, Array] = jax.lax.fori_loop(
        0, stop // CHUNK, chunk, (jnp.zeros(limit.shape, jnp.int32),) * 2
    )
    return found


def neighbour_counts(
    cells: Cells,
    query: Float[Array, "query width"],
    template: Float[Array, "template width"],
    neighbours: int,
) -> tuple[Array, Array]:
    """For each cell, how many neighbours were taken (close to `neighbours`), and how many match."""
    total = len(cells.labels)

    def excess(radius: Array, part: int) -> Array:
        """The log of the count within `radius`, as a sample shows it, over the count wanted."""
        stop = min(total, max(total // part, 24 * total // neighbours)) // CHUNK * CHUNK
        inside, _ = count_within(cells, query, template, radius, stop)
        return jnp.log((inside + 0.3) * (total / stop / neighbours))

    def halve(step: Array, radius: Array) -> Array:
        return radius - jnp.sign(excess(radius, SMALL_SAMPLE)) * spread * 0.5**step

    parts = [
        squared_distances(a[:CHUNK], b) for a, b in ((cells.rows, query), (cells.columns, template))
    ]
    spread = jnp.sqrt(parts[0].var(0)[:, None] + parts[1].var(0) + 1)
    radius = parts[0].mean(0)[:, None] + parts[1].mean(0) - 2 * spread
    radius = jax.lax.fori_loop(0, HALVINGS, halve, radius)
    # The log of the count is nearly straight in the radius, so one Newton step ends the search.
    below, above = (excess(radius + side * 0.2 * spread, SMALL_SAMPLE // 2) for side in (-1, 1))
    slope = (above - below).clip(0.3) / (0.4 * spread)
    return count_within(
        cells, query, template, radius - excess(radius, LARGE_SAMPLE) / slope, total
    )
