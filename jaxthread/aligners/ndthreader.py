"""Aligning with the distogram and the end-to-end NDThreader: the stages of a `Threader`, kept."""

from typing import Any

import numpy as np
from jaxtyping import Float

from jaxthread.aligners.compiled import Bound, apply_to_one
from jaxthread.aligners.embedding import Embedder
from jaxthread.aligners.encodings import Prepared
from jaxthread.aligners.networks import NetworkAligner
from jaxthread.features.inputs import DistanceInputs, QueryInputs, query_inputs
from jaxthread.io.weights import Weights
from jaxthread.nets.distogram import DistogramNet
from jaxthread.nets.language import Embedding
from jaxthread.nets.ndthreader import Ndthreader
from jaxthread.runtime.devices import Replicated
from jaxthread.runtime.padding import padded_size
from jaxthread.values.distances import BINS
from jaxthread.values.proteins import Protein


class DistogramPredictor:
    def __init__(self, weights: Weights) -> None:
        config, variables = weights.network("distogram")
        self.model, self.variables = DistogramNet(config), Replicated(variables)

    def __call__(self, query: Protein, inputs: QueryInputs) -> Float[Any, "size size channel"]:
        """With whatever distances came with the query."""
        predicted = apply_to_one(self.model, "predict", self.variables.here(), inputs).distogram
        if query.distances is not None:
            predicted = np.array(predicted)
            query.distances.correct(predicted[: len(query), : len(query), :BINS])
        return predicted


class NdthreaderAligner(NetworkAligner):
    METHOD = "ndthreader"
    model: Ndthreader

    def __init__(self, weights: Weights, language: Embedder) -> None:
        config, variables = weights.network("ndthreader")
        self.model = Ndthreader(config)
        super().__init__(weights, language, Bound(self.model), variables)
        self.distogram = DistogramPredictor(weights)

    def prepared_query(self, query: Protein, embedding: Embedding) -> Prepared[Protein]:
        inputs = query_inputs(query, embedding, padded_size(len(query)))
        read = DistanceInputs(inputs.evidence, self.distogram(query, inputs))
        del inputs  # whose attention is the largest array of all
        encoding = apply_to_one(self.model, "encode_query", self.variables.here(), read)
        # The screen and the restraints do as well with half the memory.
        return Prepared(query, encoding, read._replace(distogram=read.distogram.astype("float16")))
