"""Training the language model's top layers together with DRNF.

Each step runs the whole model, so this wants an accelerator. The later stages then read features
from the tuned model, which is frozen again.
"""

from dataclasses import replace
from typing import Any

import jax
import optax
from jaxtyping import PRNGKeyArray

from jaxthread.io.locations import language_folder
from jaxthread.io.weights import Network, Weights
from jaxthread.nets.drnf import DrnfConfig
from jaxthread.nets.language import TunedConfig
from jaxthread.values.errors import InputError
from train.dataset import Dataset
from train.drnf import DrnfTask
from train.task import FROZEN, Choices, Variables

CHANGES = "language_changes"
SLOWER = 0.02
"""The layers move this much as fast as DRNF. Weight decay pulls them back to the publisher's."""


def changed(pretrained: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """The top layers. Their rotary frequencies are no parameters to learn."""
    return {
        layer: pretrained[layer]
        | optax.tree.add_scale({part: pretrained[layer][part] for part in parts}, SLOWER, parts)
        for layer, parts in changes.items()
    }


class UnfrozenDrnfTask(DrnfTask):
    def __init__(
        self, data: Dataset, config: DrnfConfig, choices: Choices, weights: Weights
    ) -> None:
        self.language = weights.language_model(language_folder(None))
        depth, layers = self.language.config.depth, choices.unfreeze
        if layers > depth:
            raise InputError(f"--unfreeze {layers}: the language model has {depth} layers")
        self.top = [f"layer{layer}" for layer in range(depth - layers, depth)]
        super().__init__(data, config, replace(choices, features="step"), weights)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"unfrozen": len(self.top)}

    def initialise(self, key: PRNGKeyArray) -> Variables:
        variables, pretrained = super().initialise(key), self.language.params
        variables["params"][CHANGES] = optax.tree.zeros_like(
            {
                layer: {part: v for part, v in pretrained[layer].items() if part != "inv_freq"}
                for layer in self.top
            }
        )
        # In 16 bits, the small changes would be rounded away.
        variables[FROZEN]["language"] = self.language
        return variables

    def frozen(self, variables: Variables) -> dict[str, Any]:
        model = variables[FROZEN]["language"]
        params = model.params | changed(model.params, variables["params"][CHANGES])
        return {**variables[FROZEN], "language": model.replace(params=params)}

    def finish(self, weights: Weights, variables: Variables) -> Weights:
        """Remove the changes from DRNF's trained variables, and make the tuned layers of them."""
        top = changed(self.language.params, variables["params"].pop(CHANGES))
        top = weights.tuned | jax.device_get(top)
        return weights.with_network("language", Network(TunedConfig(len(top)), {"params": top}))
