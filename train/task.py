"""What a network supplies in order to be trained."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from jaxtyping import Array, PRNGKeyArray

Variables = dict[str, Any]
"""Flax collections. Only "params" is trained."""
Terms = Mapping[str, Array]

TRAINING_ONLY = "training_only"
"""Parameters under this name serve the loss alone, and are not exported."""
FROZEN = "frozen"
"""A collection that is too large to be worth saving, and that `initialise` can read again."""


@dataclass(frozen=True)
class Source:
    """The training examples. An item is small, and `load` reads its arrays from disk."""

    by_size: Mapping[int, Sequence[Any]]
    load: Callable[[Sequence[Any], int, np.random.Generator], Any]
    """From items and their padded size, a batch."""
    cells: int
    """A batch holds as many items as fit so many cells, and at least `fewest`."""
    fewest: int = 1
    kind: Callable[[Any], str] = lambda item: ""
    """Within a step, items of one kind tend to share a batch."""

    def count(self, size: int) -> int:
        return max(self.fewest, self.cells // size**2)

    def specimen(self) -> Any:
        size, items = next(iter(self.by_size.items()))
        return self.load(items[:1], size, np.random.default_rng(0))


class Task(Protocol):
    source: Source

    def describe(self) -> dict[str, Any]:
        """The settings that a resumed run must share, as JSON."""

    def initialise(self, key: PRNGKeyArray) -> Variables: ...

    def loss(self, variables: Variables, batch: Any, key: PRNGKeyArray) -> tuple[Array, Terms]: ...

    def validate(self, variables: Variables) -> Mapping[str, float]: ...
