"""Training the language model's top layers together with DRNF.

Each step runs the whole model, so this wants an accelerator. The later stages then read features
from the tuned model, which is frozen again.
"""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxthread.features.inputs import Evidence, QueryInputs
from jaxthread.features.language import TOKEN, LanguageModel, TunedConfig, one_hot
from jaxthread.io.weights import Network, Weights
from jaxthread.nets.drnf import DrnfConfig
from jaxthread.nets.encoders import mask_of
from jaxthread.values.errors import InputError
from jaxthread.values.proteins import AMINO_ACIDS
from train.batches import Example
from train.dataset import Dataset
from train.drnf import DrnfTask
from train.task import FROZEN, Variables

CHANGES = "language_changes"
SLOWER = 0.02
"""The layers move this much as fast as DRNF. Weight decay pulls them back to the publisher's."""


def tokens_of(evidence: Evidence) -> Float[Array, "batch token vocabulary"]:
    alphabet = one_hot(AMINO_ACIDS + "X", 23)[1:-1]
    tokens = jnp.pad(evidence.residues @ alphabet, [(0, 0), (1, 1), (0, 0)])
    ends = jnp.arange(len(tokens)), evidence.length + 1, TOKEN["<eos>"]
    return tokens.at[:, 0, TOKEN["<cls>"]].set(1).at[ends].set(1)


def changed(pretrained: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """The top layers. Their rotary frequencies are no parameters to learn."""
    return {
        layer: pretrained[layer]
        | optax.tree.add_scale({part: pretrained[layer][part] for part in parts}, SLOWER, parts)
        for layer, parts in changes.items()
    }


class UnfrozenDrnfTask(DrnfTask):
    def __init__(
        self, data: Dataset, config: DrnfConfig, max_length: int, weights: Weights, layers: int
    ) -> None:
        self.language = LanguageModel(weights.language, tuned=weights.tuned)
        depth = self.language.module.config.depth
        if layers > depth:
            raise InputError(f"--unfreeze {layers}: the language model has {depth} layers")
        self.top = [f"layer{layer}" for layer in range(depth - layers, depth)]
        self.earlier = weights.tuned
        super().__init__(data, config, max_length, weights)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"unfrozen": len(self.top)}

    def initialise(self, key: PRNGKeyArray) -> Variables:
        variables, pretrained = super().initialise(key), self.language.variables["params"]
        variables["params"][CHANGES] = optax.tree.zeros_like(
            {
                layer: {part: v for part, v in pretrained[layer].items() if part != "inv_freq"}
                for layer in self.top
            }
        )
        return variables | {FROZEN: pretrained}

    def on_device(self, variables: Variables, batch: Example) -> Example:
        params = variables[FROZEN] | changed(variables[FROZEN], variables["params"][CHANGES])

        def embed(evidence: Evidence, projection: Any) -> tuple[Evidence, Any]:
            inputs = tokens_of(evidence), evidence.length, projection
            hidden, attention = self.language.module.apply({"params": params}, *inputs)
            return evidence._replace(hidden=hidden * mask_of(evidence)[..., None, None]), attention

        query = QueryInputs(*embed(batch.query.evidence, self.data.store.projection))
        template = batch.template._replace(evidence=embed(batch.template.evidence, None)[0])
        return batch._replace(query=query, template=template)

    def take_layers(self, variables: Variables) -> Network:
        """Remove the changes from DRNF's trained variables, and make the tuned layers of them."""
        top = changed(self.language.variables["params"], variables["params"].pop(CHANGES))
        top = self.earlier | jax.device_get(top)
        return Network(TunedConfig(len(top)), {"params": top})
