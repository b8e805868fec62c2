"""Aligning with DRNF, the first stage alone."""

from typing import Any

from jaxthread.aligners.networks import Bound, NetworkAligner, apply_to_one
from jaxthread.features.inputs import query_inputs, template_inputs
from jaxthread.features.language import Embedder, Embedding
from jaxthread.io.weights import Weights
from jaxthread.nets.drnf import Drnf
from jaxthread.runtime.padding import padded_size
from jaxthread.values.proteins import Protein, Template


class DrnfAligner(NetworkAligner):
    METHOD = "drnf"
    READS_DISTANCES = False
    TEMPERATURE = 1.3
    """Its own marginals are too sharp for the best decoding."""

    def __init__(self, weights: Weights, language: Embedder) -> None:
        config, variables = weights.network("drnf")
        self.model = Drnf(config)
        super().__init__(weights, language, Bound(self.model), variables)

    def query_arrays(self, query: Protein, embedding: Embedding) -> tuple[Any, None]:
        inputs = query_inputs(query, embedding, padded_size(len(query)))
        encoded = apply_to_one(self.model, "encode_query", self.variables.here(), inputs)
        return encoded._replace(contact_logits=None), None

    def template_arrays(self, template: Template, embedding: Embedding) -> tuple[Any, None]:
        inputs = template_inputs(template, embedding, padded_size(len(template)))
        return apply_to_one(self.model, "encode_template", self.variables.here(), inputs), None
