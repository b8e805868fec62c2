"""The query's distances, predicted from the language model's attention maps and embeddings."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxthread.features.inputs import DistanceInputs, QueryInputs
from jaxthread.nets.contacts import may_touch, separation_classes, separations
from jaxthread.nets.encoders import EvidenceNet, mask_of
from jaxthread.nets.patches import PatchConfig, PatchNet
from jaxthread.nets.resnets import ResNet1D, dot
from jaxthread.runtime.programs import returned
from jaxthread.values.distances import BINS

TRACE_EDGES = np.array([5.5, 7.0, 9.0, 12.0, 16.0, 20.0, 26.0])
"""Coarse bins for the C-alphas. They reach past the distogram's, to tell of the overall shape."""
CHANNELS = BINS + len(TRACE_EDGES) + 1
CONTACT_BIAS = -3.0
"""About that of ESM-2's own contact head, whose logit is attention mixture 0."""


@dataclass(frozen=True)
class DistogramConfig(PatchConfig):
    width: int = 128
    blocks: int = 2
    products: int = 6
    dropout: float = 0.2
    mixtures: int = 16
    """It reads the first so many of the attention's."""
    disorder: bool = False


class DistanceLogits(NamedTuple):
    beta: Float[Array, "batch residue residue bin"]
    alpha: Float[Array, "batch residue residue trace_bin"]
    disorder: Float[Array, "batch residue"] | None


@returned
class Predicted(NamedTuple):
    distogram: Float[Any, "batch residue residue channel"]
    """The probabilities of the paper's bins, then of the C-alphas' coarse ones."""
    disorder: Float[Any, "batch residue"] | None
    """The probability that an experiment would not resolve the residue."""


class DistogramNet(nn.Module):
    """Pass a "dropout" key to train with dropout."""

    config: DistogramConfig

    @nn.compact
    def __call__(self, inputs: QueryInputs) -> DistanceLogits:
        config = self.config
        attention = inputs.attention[..., : config.mixtures].astype(jnp.float32)
        batch, size = attention.shape[:2]
        mask = mask_of(inputs.evidence)
        contacts = nn.sigmoid(attention[..., 0] + CONTACT_BIAS) * may_touch(mask)[:, :, 0]
        x = EvidenceNet(config.width, config.dropout, name="evidence")(inputs.evidence)
        x = ResNet1D(config.blocks)(x, mask, contacts)

        left, right = (
            jnp.split(nn.Dense(24 * config.products)(x) / 3, config.products, -1) for _ in range(2)
        )
        products = jnp.stack([dot(*pair) for pair in zip(left, right, strict=True)], -1)
        order = jnp.stack([jnp.sign(separations(size)), jnp.log1p(abs(separations(size))) / 3], -1)
        apart = jnp.concatenate([separation_classes(size), order], -1)
        # Attention has a long tail, which would swamp the first steps of training.
        maps = [attention * jax.lax.rsqrt(1 + abs(attention) / 2), products]
        cells = jnp.concatenate([*maps, jnp.broadcast_to(apart, (batch, *apart.shape))], -1)
        h = nn.relu(PatchNet(config)(cells, x, mask))
        logits = nn.Dense(CHANNELS)(h + h.swapaxes(1, 2))
        disorder = None
        if config.disorder:
            near = nn.sigmoid(logits[..., BINS - 2] - logits[..., BINS - 1]) * mask[:, None]
            around = (near[..., None] * h).sum(2) / (near.sum(2)[..., None] + 10)
            hidden = nn.relu(nn.Dense(64)(jnp.concatenate([x, around], -1)))
            disorder = nn.Dense(1)(hidden)[..., 0] - 2
        return DistanceLogits(logits[..., :BINS], logits[..., BINS:], disorder)

    def predict(self, inputs: QueryInputs) -> Predicted:
        beta, alpha, disorder = self(inputs)
        shares = jnp.concatenate([jax.nn.softmax(beta), jax.nn.softmax(alpha)], -1)
        return Predicted(shares, None if disorder is None else nn.sigmoid(disorder))

    def read(self, inputs: QueryInputs) -> tuple[DistanceInputs, Predicted]:
        """The query as the later networks take it, and the whole prediction."""
        predicted = self.predict(inputs)
        return DistanceInputs(inputs.evidence, predicted.distogram), predicted
