"""Aligning with the distogram and the end-to-end NDThreader: the default method."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxthread.aligners.networks import Bound, NetworkAligner, Prepared, apply_to_one
from jaxthread.features.geometry import alpha_and_beta
from jaxthread.features.inputs import DistanceInputs, evidence, query_inputs, template_inputs
from jaxthread.features.language import Embedder, Embedding
from jaxthread.features.quantised import dequantise, quantise
from jaxthread.io.weights import Weights
from jaxthread.nets.distogram import DistogramNet
from jaxthread.nets.ndthreader import Ndthreader, Structure, chain_of
from jaxthread.runtime.devices import Replicated
from jaxthread.runtime.files import replacing
from jaxthread.runtime.padding import pad, padded_size
from jaxthread.values.distances import BINS
from jaxthread.values.proteins import Protein, Template


def structure_of(template: Template, levels: np.ndarray) -> Structure:
    size, trace = padded_size(len(template)), template.alpha_carbons
    chain = chain_of(evidence(template, None, size), pad(dequantise(levels), size))
    return Structure(chain, pad(alpha_and_beta(trace - trace.mean(0)), size))


class NdthreaderAligner(NetworkAligner):
    """A query's `extra` is its `DistanceInputs`. A template's is its quantised vectors."""

    METHOD = "ndthreader"

    def __init__(self, weights: Weights, language: Embedder) -> None:
        config, variables = weights.network("ndthreader")
        self.model = Ndthreader(config)
        super().__init__(weights, language, Bound(self.model), variables)
        config, variables = weights.network("distogram")
        self.distogram_net, self.distogram_variables = DistogramNet(config), Replicated(variables)

    def distogram(
        self, query: Protein, embedding: Embedding
    ) -> Float[np.ndarray, "size size channel"]:
        inputs = query_inputs(query, embedding, padded_size(len(query)))
        variables = self.distogram_variables.here()
        predicted = np.array(apply_to_one(self.distogram_net, "predict", variables, inputs))
        if query.distances is not None:
            query.distances.correct(predicted[: len(query), : len(query), :BINS])
        return predicted

    def query_arrays(self, query: Protein, embedding: Embedding) -> tuple[Any, DistanceInputs]:
        distogram, hidden = self.distogram(query, embedding), embedding.hidden.astype(np.float16)
        inputs = DistanceInputs(evidence(query, hidden, len(distogram)), distogram)
        return apply_to_one(self.model, "encode_query", self.variables.here(), inputs), inputs

    def template_arrays(self, template: Template, embedding: Embedding) -> tuple[Any, np.ndarray]:
        inputs = template_inputs(template, embedding, padded_size(len(template)))
        encoded = apply_to_one(self.model, "encode_template", self.variables.here(), inputs)
        # Always rounded, so that an encoding read from a library gives the same as a new one.
        levels = quantise(np.asarray(encoded.chain.vectors)[: len(template)])
        return structure_of(template, levels), levels

    def encode_templates(
        self, templates: Sequence[Template], kept: Path | None = None
    ) -> list[Prepared[Template]]:
        """In the folder `kept`, encodings are saved for later runs, if it can be written."""
        if kept is None:
            return super().encode_templates(templates)
        folder = kept / self.weights.fingerprint("ndthreader")
        paths = [folder / t.fingerprint[:2] / f"{t.fingerprint[2:]}.npy" for t in templates]
        found: dict[int, Prepared[Template]] = {}
        for i, (template, path) in enumerate(zip(templates, paths, strict=True)):
            with suppress(OSError, ValueError, EOFError):
                levels = np.load(path)
                found[i] = Prepared(template, structure_of(template, levels), levels)
        missing = [i for i in range(len(templates)) if i not in found]
        new = super().encode_templates([templates[i] for i in missing])
        for i, prepared in zip(missing, new, strict=True):
            found[i] = prepared
            with suppress(OSError), replacing(paths[i]) as scratch:
                np.save(scratch, prepared.extra)
        return [found[i] for i in range(len(templates))]
