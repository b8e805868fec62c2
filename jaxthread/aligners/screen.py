"""The search's screen, as an aligner that is quick and rough."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int8

from jaxthread.aligners.compiled import Bound, apply_to_one
from jaxthread.aligners.encodings import Prepared
from jaxthread.aligners.ndthreader import NdthreaderAligner
from jaxthread.aligners.networks import NetworkAligner
from jaxthread.features.inputs import stack
from jaxthread.features.quantised import dequantise, quantise
from jaxthread.nets.screen import Screen, Sketch
from jaxthread.runtime import programs
from jaxthread.runtime.devices import spread
from jaxthread.runtime.padding import pad, padded_size
from jaxthread.values.proteins import Protein, Template

WINDOWS = (120, 240)
"""A protein of twice one of these lengths may have several domains, so its parts get keys too."""
CELLS_PER_BATCH = 600_000


class Summary(NamedTuple):
    """All that the screen keeps of a template."""

    keys: Int8[np.ndarray, "window key_width+1"]
    vectors: Int8[np.ndarray, "residue width+1"]


def window_keys(keys: Float[np.ndarray, "residue width"]) -> Float[np.ndarray, "window width"]:
    """Of unit length: for the whole, then for windows that overlap by half or more."""
    sums = [keys.sum(0)]
    for size in (size for size in WINDOWS if 2 * size <= len(keys)):
        starts = np.linspace(0, len(keys) - size, -(-2 * len(keys) // size) - 1).astype(int)
        sums += [keys[start : start + size].sum(0) for start in starts]
    unit: np.ndarray = sums / (np.linalg.norm(sums, axis=1, keepdims=True) + 1e-6)
    return unit


def sketch(vectors: np.ndarray) -> Sketch:
    return Sketch(np.int32(len(vectors)), pad(vectors, padded_size(len(vectors))))


@programs.kept(statics=1)
def one_against_many(model: Screen, variables: Any, query: Sketch, templates: Sketch) -> Array:
    count = len(templates.length)
    queries = jax.tree.map(lambda a: jax.numpy.broadcast_to(a, (count, *a.shape)), query)
    templates = templates._replace(vectors=dequantise(templates.vectors))
    relatedness: Array = model.bind(variables).relatedness(queries, templates)
    return relatedness


class ScreenAligner(NetworkAligner):
    METHOD = "screen"
    model: Screen

    def __init__(self, reader: NdthreaderAligner) -> None:
        """`reader` predicts the queries' distograms, and has often done so already."""
        config, variables = reader.weights.network("screen")
        self.model, self.reader = Screen(config), reader
        super().__init__(reader.weights, reader.language, Bound(self.model), variables)

    def encode_queries(self, queries: Sequence[Protein]) -> list[Prepared[Protein]]:
        def encode(read: Prepared[Protein]) -> Prepared[Protein]:
            found = apply_to_one(self.model, "encode_query", self.variables.here(), read.distances)
            vectors, keys = jax.device_get(found)
            return Prepared(read.protein, vectors, keys=keys)

        return [encode(read) for read in self.reader.encode_queries(queries)]

    def summarise(self, template: Template) -> Summary:
        (_, vectors), keys = self.prepared_template(template).encoding
        keys = window_keys(keys[: len(template)][template.trusted()])
        return Summary(
            quantise(keys), quantise(vectors[: len(template)] * template.trusted()[:, None])
        )

    def prepared(self, template: Template, vectors: np.ndarray) -> Prepared[Template]:
        return Prepared(template, sketch(dequantise(vectors)))

    def encode_templates(
        self, templates: Sequence[Template], kept: Path | None = None
    ) -> list[Prepared[Template]]:
        summaries = spread(self.summarise, templates)
        return [self.prepared(t, s.vectors) for t, s in zip(templates, summaries, strict=True)]

    def relatedness(
        self, query: Float[np.ndarray, "residue width"], templates: Sequence[np.ndarray]
    ) -> Float[np.ndarray, " template"]:
        """Of a query's vectors to each `Summary.vectors`, before calibration."""
        own, sizes = sketch(query), np.array([padded_size(len(t)) for t in templates])
        work = []
        for size in np.unique(sizes):
            members, count = (
                np.flatnonzero(sizes == size),
                -(-CELLS_PER_BATCH // (size * len(own.vectors))),
            )
            # The last batch is filled with repeats, so that each size is compiled once.
            work += list(np.resize(members, (-(-len(members) // count), count)))

        def run(members: np.ndarray) -> np.ndarray:
            batch = stack([sketch(templates[i]) for i in members])
            return np.asarray(one_against_many(self.model, self.variables.here(), own, batch))

        found = np.zeros(len(templates))
        for members, values in zip(work, spread(run, work), strict=True):
            found[members] = values
        return found
