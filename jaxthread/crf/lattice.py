"""One pair's scores, and their arrangement into anti-diagonals.

State M at cell (i, j) matches query residue i with template residue j. State X there leaves query
residue i unmatched, and state Y template residue j. A transition belongs to the cell it leaves.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Shaped

M, X, Y = STATES = range(3)
MOVES = ((1, 1), (1, 0), (0, 1))
"""The query and template residues that each state consumes."""
# No Y to X: that gives each set of matches exactly one path.
ALLOWED = tuple((a, b) for a in STATES for b in STATES if (a, b) != (Y, X))


class Lattice(NamedTuple):
    """Scores, with minus infinity for what cannot happen. None stands for no cost or no limit.

    A batch has one more axis in front. The recursion takes several pairs side by side, in "lanes"
    along one more axis at the end.
    """

    matches: Float[Array, "query template"]
    gaps: Float[Array, "query template 2"] | None
    transitions: Float[Array, "3 3"] | Float[Array, "query template 3 3"]
    can_start: Bool[Array, "query template"] | None
    can_end: Bool[Array, "query template"] | None

    @property
    def varying(self) -> bool:
        """Whether the transitions differ from cell to cell."""
        return self.transitions.ndim > 3


class Cells(NamedTuple):
    """Whatever varies from cell to cell, each quantity in an array of its own."""

    emissions: dict[int, Array]
    transitions: dict[tuple[int, int], Array]
    can_start: Array | None
    can_end: Array | None


def take(array: Shaped[Array, "a b lane"], flat_index: Array) -> Shaped[Array, "... lane"]:
    return lax.collapse(array, 0, 2).at[flat_index].get(mode="clip", wrap_negative_indices=False)


@dataclass(frozen=True)
class Strips:
    """The lattice cut across its shorter side into strips, each read by anti-diagonals.

    A square's anti-diagonals fill half of a rectangular array; a thin strip's fill nearly all.
    A cell's slot is its place across the strip.
    """

    rows: int
    columns: int
    slots: int
    one_kernel: bool
    """Whether to ask XLA to compile each strip's scan as a single function."""

    @property
    def by_template(self) -> bool:
        return self.columns < self.rows

    @property
    def length(self) -> int:
        return max(self.rows, self.columns)

    @property
    def diagonals(self) -> int:
        """Per strip. The last is empty: in it the final cell's weight leaves for the next strip."""
        return self.length + self.slots

    @property
    def count(self) -> int:
        return -(-min(self.rows, self.columns) // self.slots)

    def skew(self, lattice: Lattice, strip: Array, transitions_lag: int) -> Cells:
        """One strip's cells as [diagonal, slot, lane]. Places off the lattice cannot be matched."""
        diagonal, slot = jnp.ogrid[: self.diagonals, : self.slots]

        def read(array: Array, *index: int, fill: float = 0, lag: int = 0) -> Array:
            row, column = self.cell(strip, diagonal - lag, slot)
            inside = (row >= 0) & (row < self.rows) & (column >= 0) & (column < self.columns)
            cells = take(array[:, :, *index], row * self.columns + column)
            return jnp.where(inside[..., None], cells, jnp.asarray(fill, array.dtype))

        gaps, table = lattice.gaps, lattice.transitions
        emissions = {M: read(lattice.matches, fill=-jnp.inf)}
        return Cells(
            emissions if gaps is None else emissions | {X: read(gaps, 0), Y: read(gaps, 1)},
            {pair: read(table, *pair, lag=transitions_lag) for pair in ALLOWED if lattice.varying},
            *jax.tree.map(read, (lattice.can_start, lattice.can_end)),
        )

    def unskew(
        self, diagonals: Shaped[Array, "diagonal slot lane"]
    ) -> Shaped[Array, "slot length lane"]:
        slot, along = jnp.ogrid[: self.slots, : self.length]
        return take(diagonals, (along + slot) * self.slots + slot)

    def join(
        self, strips: Shaped[Array, "strip slot length lane"]
    ) -> Shaped[Array, "query template lane"]:
        cells = lax.collapse(strips, 0, 2)[: min(self.rows, self.columns)]
        return cells.swapaxes(0, 1) if self.by_template else cells

    def index(self, row: Array, column: Array) -> tuple[Array, Array, Array]:
        """A cell's strip, diagonal and slot."""
        across, along = (column, row) if self.by_template else (row, column)
        strip, slot = jnp.divmod(across, self.slots)
        return strip, along + slot, slot

    def cell(self, strip: Array, diagonal: Array, slot: Array) -> tuple[Array, Array]:
        across, along = strip * self.slots + slot, diagonal - slot
        return (along, across) if self.by_template else (across, along)
