"""The default method as one differentiable value."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from jaxthread import crf
from jaxthread.features.inputs import (
    QueryInputs,
    SequenceArrays,
    StructureArrays,
    sequence_arrays,
    structure_arrays,
)
from jaxthread.features.residues import LETTERS
from jaxthread.io.locations import language_folder, weights_folder
from jaxthread.io.sources import QuerySource, TemplateSource, as_choices, as_query
from jaxthread.io.weights import Network, Weights, load_weights, write_weights
from jaxthread.nets.distogram import DistogramNet, Predicted
from jaxthread.nets.language import LanguageModel
from jaxthread.nets.loss import pair_terms, weighted
from jaxthread.nets.ndthreader import Ndthreader
from jaxthread.nets.pairs import Scored
from jaxthread.runtime.programs import mend_cache
from jaxthread.runtime.startup import check_not_forked
from jaxthread.values.distances import BINS
from jaxthread.values.errors import InputError
from jaxthread.values.proteins import Protein

TRAINED = ("distogram", "ndthreader")


class Threaded(NamedTuple):
    marginals: Float[Array, "query template"]
    """The probability of each match."""
    scores: Float[Array, "query template"]
    """The CRF's emission for each match."""
    options: crf.Options
    """The CRF's other inputs: `crf.marginals(scores, **options)` is `marginals`."""
    distogram: Float[Array, "query query bin"]
    """Between C-betas: under 4 angstroms, twelve bins of 1, and beyond 16."""
    disorder: Float[Array, " query"] | None
    """The probability that an experiment would not resolve the residue, if the weights say."""
    relatedness: Float[Array, ""]
    """The log-odds that the proteins share a fold, before calibration."""


class Threader(struct.PyTreeNode, eq=False):
    """From a query and a template, through ESM-2, distogram, field and CRF, to marginals.

    It is a pytree and its call is pure, so `jit`, `vmap` and `grad` apply. Pass it to a compiled
    function as an argument: closed over, the language model becomes 600 MB of constants.
    """

    params: dict[str, Any]
    """The distogram's network and the aligner's: all that trains."""
    statistics: dict[str, Any]
    projection: Float[Array, "layer head mixture"]
    language: LanguageModel
    loaded: Weights = struct.field(pytree_node=False)
    """With the sizes, the other networks and the calibration."""
    language_folder: Path | None = struct.field(pytree_node=False)

    letters = LETTERS
    """The columns of `residues`."""

    @classmethod
    def load(
        cls,
        weights: "str | os.PathLike[str] | None" = None,
        language_model: "str | os.PathLike[str] | None" = None,
    ) -> "Threader":
        """The arguments are those of `align`."""
        check_not_forked()
        mend_cache()
        loaded, folder = load_weights(weights_folder(weights)), language_folder(language_model)
        params, statistics = (
            {name: loaded.network(name).variables[kind] for name in TRAINED}
            for kind in ("params", "statistics")
        )
        arrays = params, statistics, loaded.projection, loaded.language_model(folder)
        return cls(*jax.tree.map(jnp.asarray, arrays), loaded, folder)  # type: ignore[call-arg]

    def query(self, source: QuerySource, *, size: int | None = None) -> SequenceArrays:
        """With `size`, padded to it, so that proteins of several lengths can be stacked."""
        protein = as_query(source)
        if protein.distances is not None:
            raise InputError(f"{protein.name}: a Threader predicts the distances, and reads none")
        return on_device(sequence_arrays(protein, room_for(protein, size)))

    def template(
        self,
        source: TemplateSource,
        *,
        chain: str | None = None,
        residues: str | None = None,
        size: int | None = None,
    ) -> StructureArrays:
        """`chain` and `residues` are as for `align`, but the default chain is the longest."""
        template = as_choices(source, chain, residues)[0]
        return on_device(structure_arrays(template, room_for(template, size)))

    def __call__(self, query: SequenceArrays, template: StructureArrays) -> Threaded:
        predicted, scored = jax.tree.map(unbatched, self._batch_of_one(query, template))
        distogram = predicted.distogram[..., :BINS]
        found = scored.marginals, scored.scores, scored.options, distogram, predicted.disorder
        return Threaded(*found, scored.relatedness)

    def loss(
        self, query: SequenceArrays, template: StructureArrays, matches: ArrayLike
    ) -> Float[Array, ""]:
        """The pair's training loss, for a reference alignment of 0s and 1s, [query, template].

        For each reference match: the negative log-likelihood, a quarter of that under the dot
        product alone, and the probability of missing it. Matches that cross give infinity.
        """
        reference = jnp.asarray(matches) != 0
        chex.assert_shape(reference, (len(query.mask), len(template.mask)))
        return weighted(pair_terms(self._batch_of_one(query, template)[1], reference[None]))[0]

    def save(self, folder: "str | os.PathLike[str]") -> None:
        """Write weights that `weights=` and `--weights` take. The calibration is the loaded one."""
        write_weights(weights_folder(folder), self.weights())

    def weights(self) -> Weights:
        """The loaded ones, with a copy of every array but the language model's."""
        variables, projection = jax.tree.map(np.array, (self._variables(), self.projection))
        networks = {n: Network(self.loaded.network(n).config, variables[n]) for n in TRAINED}
        networks = self.loaded.networks | networks
        return replace(self.loaded, projection=projection, networks=networks, folder=None)

    def _variables(self) -> dict[str, Any]:
        return {n: {"params": self.params[n], "statistics": self.statistics[n]} for n in TRAINED}

    def _batch_of_one(
        self, query: SequenceArrays, template: StructureArrays
    ) -> tuple[Predicted, Scored]:
        chex.assert_shape(template.alpha_carbons, (len(template.mask), 3))
        for side in (query, template):
            chex.assert_shape(side.residues, (len(side.mask), {20, len(LETTERS)}))
        query, template = jax.tree.map(lambda a: jnp.asarray(a)[None], (query, template))
        hidden, attention = self.language(query.residues, query.length, self.projection)
        if self.loaded.network("ndthreader").config.template_language:
            template = template.with_language(self.language(template.residues, template.length)[0])
        configs = (self.loaded.network(name).config for name in TRAINED)
        inputs = QueryInputs(query.evidence(hidden), attention)
        found: tuple[Predicted, Scored] = thread(*configs, self._variables(), inputs, template)
        return found

    def __repr__(self) -> str:
        return f"<Threader on {self.loaded.language.repository}>"


@partial(jax.jit, static_argnums=(0, 1))
def thread(
    distogram: Any, aligner: Any, variables: Any, query: QueryInputs, template: StructureArrays
) -> tuple[Predicted, Scored]:
    inputs, predicted = DistogramNet(distogram).bind(variables["distogram"]).read(query)
    doubtful: crf.Options = {"forbid": template.trusted[:, None] == 0}
    return predicted, Ndthreader(aligner).bind(variables["ndthreader"])(inputs, template, doubtful)


def room_for(protein: Protein, size: int | None) -> int:
    if size is not None and size < len(protein):
        raise InputError(f"{protein.name} has {len(protein)} residues, more than the size {size}")
    return size or len(protein)


def unbatched(array: Array) -> Array:
    """The transitions, which all pairs share, have no such axis."""
    return array[0] if len(array) == 1 else array


on_device = partial(jax.tree.map, jnp.asarray)
