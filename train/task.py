"""What a network supplies in order to be trained."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxthread.io.weights import Weights

Variables = dict[str, Any]
"""Flax collections. Only "params" is trained."""
Terms = Mapping[str, Array]

TRAINING_ONLY = "training_only"
"""Parameters under this name serve the loss alone, and are not exported."""
FROZEN = "frozen"
"""A collection that is too large to be worth saving, and that `initialise` can read again."""
USUAL_SIZE = 160

Preset = Literal["shipped", "deep", "paper", "tiny"]
Where = Literal["step", "disk"]


@dataclass(frozen=True)
class Choices:
    """What is trained, as against how."""

    preset: Preset = "shipped"
    max_length: int = 400
    unfreeze: int = 0
    """So many of the language model's top layers are trained with DRNF."""
    start: Weights | None = None
    """To fine-tune: each network begins as theirs, and has its sizes."""
    features: Where | None = None

    def where(self) -> Where:
        return self.features or ("disk" if jax.default_backend() == "cpu" else "step")


@dataclass(frozen=True)
class Source:
    """The training examples. An item is small, and `load` reads its arrays from disk."""

    by_size: Mapping[int, Sequence[Any]]
    load: Callable[[Sequence[Any], int, np.random.Generator], Any]
    """From items and their padded size, a batch."""
    cells: int
    """In a batch of `USUAL_SIZE`. One of another size has as many residues, so that the long
    proteins, which come in smaller batches, do not outweigh the rest. It has at least `fewest`."""
    fewest: int = 1
    kind: Callable[[Any], str] = lambda item: ""
    """Within a step, items of one kind tend to share a batch."""

    def count(self, size: int) -> int:
        return max(self.fewest, self.cells // (size * USUAL_SIZE))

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
