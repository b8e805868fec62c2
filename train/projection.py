"""Choosing the few mixtures of ESM-2's attention maps that say most about distances.

The raw maps are too large to keep. The mixtures are the first, linear layer of a small network that
predicts each pair's distance bin. Mixture 0 is fixed: it is ESM-2's own contact head.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxthread.features.residues import one_hot
from jaxthread.nets.contacts import CLOSEST, SEPARATION_EDGES
from jaxthread.nets.esm import Block, attention_of, read_in
from jaxthread.nets.language import LanguageModel
from jaxthread.runtime.padding import FINE_SIZES, pad, padded_size
from jaxthread.values.proteins import Template
from train.loop import Schedule, fit
from train.task import Source, Terms, Variables

PROJECTIONS = 16
CELLS_PER_PROTEIN = 2000
STEPS_PER_PROTEIN = 24
BIN_EDGES = np.arange(4.0, 17.0)


@jax.jit
def head_maps(heads: list[tuple[Array, Array]], length: int, rows: Array, columns: Array) -> Array:
    """Every head's symmetrised, corrected attention at the given cells."""
    query, key = (jnp.concatenate(side, 1) for side in zip(*heads, strict=True))
    maps = attention_of(query, key, jnp.array([length]))[0, :, 1:, 1:]
    is_residue = jnp.arange(maps.shape[1]) < length
    sums = (maps @ is_residue + is_residue @ maps) * is_residue
    expected = sums[:, rows] * sums[:, columns] / sums.sum(1, keepdims=True)
    return (maps[:, rows, columns] + maps[:, columns, rows] - expected).T


@partial(jax.jit, static_argnums=0)
def with_heads(heads: int, params: Any, x: Array, lengths: Array) -> tuple[Array, Any]:
    """One layer's output, and its queries and keys."""
    inputs = x, lengths, None, None
    (x, *_), kept = Block(heads).apply({"params": params}, *inputs, mutable="intermediates")
    return x, kept["intermediates"]["heads"][0]


def sample_cells(
    model: LanguageModel, protein: Template, rng: np.random.Generator
) -> tuple[Float[np.ndarray, "cell head"], Int[np.ndarray, " cell"], Int[np.ndarray, " cell"]]:
    """Attention, separation bin and distance bin of some residue pairs, close ones favoured."""
    rows, columns = np.triu_indices(len(protein), CLOSEST)
    positions = protein.alpha_carbons
    distance = np.linalg.norm(positions[rows] - positions[columns], axis=-1)
    chance = np.where(distance < 10, 4.0, np.where(distance < 16, 2.0, 1.0))
    chosen = rng.choice(len(rows), CELLS_PER_PROTEIN, p=chance / chance.sum())
    size, lengths = padded_size(len(protein) + 2, FINE_SIZES) - 2, np.array([len(protein)])
    x, _ = read_in(model.params["table"], pad(one_hot(protein.sequence), size)[None], lengths, None)
    heads = []
    for layer in range(model.config.depth):
        x, found = with_heads(model.config.heads, model.params[f"layer{layer}"], x, lengths)
        heads.append(found)
    return (
        np.asarray(head_maps(heads, len(protein), rows[chosen], columns[chosen])),
        np.digitize((columns - rows)[chosen], SEPARATION_EDGES),
        np.digitize(distance[chosen], BIN_EDGES),
    )


class Probe(nn.Module):
    @nn.compact
    def __call__(self, heads: Array, contact: Array, separation: Array) -> Array:
        mixed = nn.Dense(PROJECTIONS - 1, use_bias=False, name="mix")(heads)
        x = nn.Dense(64)(jnp.concatenate([contact[:, None], mixed], -1))
        x = nn.gelu(x + nn.Embed(len(SEPARATION_EDGES) + 1, 64)(separation))
        return nn.Dense(len(BIN_EDGES) + 1)(nn.gelu(nn.Dense(64)(x)))


class ProbeTask:
    """An item is one protein's sampled cells, of which a batch takes a few."""

    def __init__(self, model: LanguageModel, proteins: Sequence[Template]) -> None:
        rng = np.random.default_rng(0)
        samples = [sample_cells(model, protein, rng) for protein in proteins]
        self.heads, self.separation, self.bins = map(np.concatenate, zip(*samples, strict=True))
        self.contact = self.heads @ model.contact_weight.ravel()
        self.spread = self.heads.std(0) + 1e-6
        self.heads /= self.spread
        self.source = Source({1: range(len(proteins))}, self.load, cells=1, fewest=8)

    def load(
        self, proteins: Sequence[int], size: int, rng: np.random.Generator
    ) -> list[np.ndarray]:
        within = rng.integers(CELLS_PER_PROTEIN, size=(128, len(proteins)))
        cells = (within + CELLS_PER_PROTEIN * np.array(proteins)).ravel()
        return [a[cells] for a in (self.heads, self.contact, self.separation, self.bins)]

    def describe(self) -> dict[str, Any]:
        return {}

    def initialise(self, key: PRNGKeyArray) -> Variables:
        return dict(Probe().init(key, *self.source.specimen()[:-1]))

    def loss(self, variables: Variables, batch: Any, key: PRNGKeyArray) -> tuple[Array, Terms]:
        logits = Probe().bind(variables)(*batch[:-1])
        return optax.softmax_cross_entropy_with_integer_labels(logits, batch[-1]).mean(), {}

    def validate(self, variables: Variables) -> dict[str, float]:
        return {}


def fit_projection(
    model: LanguageModel, proteins: Sequence[Template]
) -> Float[np.ndarray, "layer head projection"]:
    task = ProbeTask(model, proteins)
    schedule = Schedule(STEPS_PER_PROTEIN * len(proteins), 3e-3, save_every=2000, batches=1)
    with TemporaryDirectory() as scratch:
        mix = fit(task, schedule, Path(scratch))["params"]["mix"]["kernel"]
    mix = mix / (task.heads @ mix).std(0) / task.spread[:, None]
    projection = np.column_stack([model.contact_weight.ravel(), mix])
    return projection.reshape(*model.contact_weight.shape, PROJECTIONS).astype(np.float32)
