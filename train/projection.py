"""Choosing the few mixtures of ESM-2's attention maps that say most about distances.

The raw maps are too large to keep. The mixtures are the first, linear layer of a small network that
predicts each pair's distance bin. Mixture 0 is fixed: it is ESM-2's own contact head.
"""

import logging
from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from jaxthread.features.language import LanguageModel, one_hot
from jaxthread.nets.contacts import CLOSEST, SEPARATION_EDGES
from jaxthread.nets.esm import project_attention
from jaxthread.padding import bucket
from jaxthread.proteins import Template

PROJECTIONS = 16
CELLS_PER_PROTEIN = 2000
BIN_EDGES = np.arange(4.0, 17.0)

log = logging.getLogger(__name__)


@jax.jit
def head_maps(attention: list[Array], is_residue: Array, rows: Array, columns: Array) -> Array:
    """Every head's symmetrised, corrected attention at the given cells."""
    stacked = jnp.concatenate(attention)
    every_layer = jnp.broadcast_to(is_residue, (len(stacked), len(is_residue)))
    maps = project_attention(stacked, every_layer, jnp.eye(stacked.shape[1]))
    return (maps[..., rows, columns] + maps[..., columns, rows]).reshape(-1, len(rows)).T


def sample_cells(
    model: LanguageModel, protein: Template, rng: np.random.Generator
) -> tuple[Float[np.ndarray, "cell head"], Int[np.ndarray, " cell"], Int[np.ndarray, " cell"]]:
    """Attention, separation bin and distance bin of some residue pairs, close ones favoured."""
    rows, columns = np.triu_indices(len(protein), CLOSEST)
    positions = protein.alpha_carbons
    distance = np.linalg.norm(positions[rows] - positions[columns], axis=-1)
    chance = np.where(distance < 10, 4.0, np.where(distance < 16, 2.0, 1.0))
    chosen = rng.choice(len(rows), CELLS_PER_PROTEIN, p=chance / chance.sum())
    size = bucket(len(protein) + 2, per_octave=4)
    tokens, lengths = one_hot(protein.sequence, size)[None], np.array([len(protein)])
    _, kept = model.module.apply(model.variables, tokens, lengths, mutable="intermediates")
    layers = range(model.module.config.depth)
    attention = [kept["intermediates"][f"layer{layer}"]["attention"][0] for layer in layers]
    is_residue = (np.arange(size) > 0) & (np.arange(size) <= len(protein))
    return (
        np.asarray(head_maps(attention, is_residue, rows[chosen] + 1, columns[chosen] + 1)),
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


def fit_projection(
    model: LanguageModel, proteins: Sequence[Template], steps: int = 6000
) -> Float[np.ndarray, "layer head projection"]:
    rng = np.random.default_rng(0)
    samples = [sample_cells(model, protein, rng) for protein in proteins]
    heads, separation, target = (np.concatenate(part) for part in zip(*samples, strict=True))
    contact = heads @ model.contact_weight.ravel()
    spread = heads.std(0) + 1e-6
    heads /= spread

    probe = Probe()
    optimiser = optax.adamw(optax.cosine_decay_schedule(3e-3, steps), weight_decay=0.1)
    params = probe.init(jax.random.key(0), heads[:1], contact[:1], separation[:1])
    state = optimiser.init(params)

    @jax.jit
    def step(
        params: optax.Params, state: optax.OptState, inputs: list[Array], bins: Array
    ) -> tuple[optax.Params, optax.OptState, Array]:
        loss, gradient = jax.value_and_grad(
            lambda p: optax.softmax_cross_entropy_with_integer_labels(
                jnp.asarray(probe.apply(p, *inputs)), bins
            ).mean()
        )(params)
        updates, state = optimiser.update(gradient, state, params)
        return optax.apply_updates(params, updates), state, loss

    for done in range(steps):
        cells = rng.integers(len(target), size=1024)
        inputs = [heads[cells], contact[cells], separation[cells]]
        params, state, loss = step(params, state, inputs, target[cells])
        if done % 1000 == 0:
            log.info("projection: step %d, loss %.3f", done, loss)

    mix = np.asarray(params["params"]["mix"]["kernel"])
    mix = mix / (heads @ mix).std(0) / spread[:, None]
    projection = np.column_stack([model.contact_weight.ravel(), mix])
    return projection.reshape(*model.contact_weight.shape, PROJECTIONS).astype(np.float32)
