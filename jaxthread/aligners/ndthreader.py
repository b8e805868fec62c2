"""Aligning with the distogram and the end-to-end NDThreader: the stages of a `Threader`, kept."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
from jaxtyping import Float

from jaxthread.aligners.compiled import Bound, apply_to_one
from jaxthread.aligners.embedding import Embedder
from jaxthread.aligners.encodings import Prepared
from jaxthread.aligners.networks import NetworkAligner
from jaxthread.features.geometry import alpha_and_beta
from jaxthread.features.inputs import DistanceInputs, QueryInputs, query_inputs, sequence_arrays
from jaxthread.io.locations import digest_of_language_model
from jaxthread.io.weights import Weights
from jaxthread.nets.distogram import DistogramNet, Predicted
from jaxthread.nets.language import Embedding
from jaxthread.nets.ndthreader import Ndthreader, Structure, chain_of
from jaxthread.runtime.devices import Replicated
from jaxthread.runtime.files import replacing
from jaxthread.runtime.padding import pad, padded_size
from jaxthread.values.distances import BINS
from jaxthread.values.proteins import Protein, Template


def from_vectors(
    template: Template, vectors: Float[np.ndarray, "residue width"]
) -> Prepared[Template]:
    size, trace = padded_size(len(template)), template.alpha_carbons
    evidence = sequence_arrays(template, size).evidence()
    chain = chain_of(evidence, pad(vectors.astype(np.float32), size))
    return Prepared(template, Structure(chain, pad(alpha_and_beta(trace - trace.mean(0)), size)))


class DistogramPredictor:
    def __init__(self, weights: Weights) -> None:
        config, variables = weights.network("distogram")
        self.model, self.variables = DistogramNet(config), Replicated(variables)

    def __call__(self, query: Protein, inputs: QueryInputs) -> Predicted:
        """With whatever distances came with the query."""
        predicted: Predicted = apply_to_one(self.model, "predict", self.variables.here(), inputs)
        if query.distances is not None:
            predicted = predicted._replace(distogram=np.array(predicted.distogram))
            query.distances.correct(predicted.distogram[: len(query), : len(query), :BINS])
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
        distogram, disorder = self.distogram(query, inputs)
        read = DistanceInputs(inputs.evidence, distogram)
        del inputs  # whose attention is the largest array of all
        encoding = apply_to_one(self.model, "encode_query", self.variables.here(), read)
        # The screen and the restraints do as well with half the memory.
        halved = read._replace(distogram=distogram.astype("float16"))
        return Prepared(query, encoding, halved, disorder=disorder)

    def prepared_template(
        self, template: Template, embedding: Embedding | None = None
    ) -> Prepared[Template]:
        """At 16 bits, so that an encoding read from a library gives the same as a new one."""
        vectors = super().prepared_template(template, embedding).encoding.chain.vectors
        return from_vectors(template, vectors[: len(template)].astype(np.float16))

    def encode_templates(
        self, templates: Sequence[Template], kept: Path | None = None
    ) -> list[Prepared[Template]]:
        """Those that cost a pass through the language model are saved, if `kept` can be written."""
        if kept is None or not self.templates_need_language():
            return super().encode_templates(templates)
        folder = kept / f"{self.weights.fingerprint('ndthreader')}-{self.language_digest}"
        paths = [folder / t.fingerprint[:2] / f"{t.fingerprint[2:]}.npy" for t in templates]
        found: dict[int, Prepared[Template]] = {}
        for i, (template, path) in enumerate(zip(templates, paths, strict=True)):
            with suppress(OSError, ValueError, EOFError):
                found[i] = from_vectors(template, np.load(path))
        missing = [i for i in range(len(templates)) if i not in found]
        encoded = super().encode_templates([templates[i] for i in missing])
        for i, new in zip(missing, encoded, strict=True):
            found[i] = new
            with suppress(OSError), replacing(paths[i]) as scratch:
                np.save(scratch, new.encoding.chain.vectors[: len(new.protein)].astype(np.float16))
        return [found[i] for i in range(len(templates))]

    @cached_property
    def language_digest(self) -> str:
        return digest_of_language_model(self.language.folder)
