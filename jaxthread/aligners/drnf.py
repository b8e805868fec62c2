"""Aligning with DRNF, the first stage alone."""

from jaxthread.aligners.compiled import Bound, apply_to_one
from jaxthread.aligners.embedding import Embedder
from jaxthread.aligners.encodings import Prepared
from jaxthread.aligners.networks import NetworkAligner
from jaxthread.features.inputs import query_inputs
from jaxthread.io.weights import Weights
from jaxthread.nets.drnf import Drnf
from jaxthread.nets.language import Embedding
from jaxthread.runtime.padding import padded_size
from jaxthread.values.proteins import Protein


class DrnfAligner(NetworkAligner):
    METHOD = "drnf"
    model: Drnf
    READS_DISTANCES = False
    TEMPERATURE = 1.3
    """Its own marginals are too sharp for the best decoding."""

    def __init__(self, weights: Weights, language: Embedder) -> None:
        config, variables = weights.network("drnf")
        self.model = Drnf(config)
        super().__init__(weights, language, Bound(self.model), variables)

    def prepared_query(self, query: Protein, embedding: Embedding) -> Prepared[Protein]:
        inputs = query_inputs(query, embedding, padded_size(len(query)))
        encoded = apply_to_one(self.model, "encode_query", self.variables.here(), inputs)
        return Prepared(query, encoded._replace(contact_logits=None))
