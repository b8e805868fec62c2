"""From a method's name and weights to an aligner. JAX is imported only when one is asked for."""

import os
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, cast

from cachetools import LRUCache

from jaxthread.io.locations import language_folder, weights_folder
from jaxthread.io.text import read_text
from jaxthread.values.errors import InputError

if TYPE_CHECKING:
    from jaxthread.aligners.embedding import Embedder
    from jaxthread.aligners.ndthreader import NdthreaderAligner
    from jaxthread.aligners.networks import NetworkAligner
    from jaxthread.aligners.screen import ScreenAligner
    from jaxthread.io.weights import Weights
    from jaxthread.threader import Threader

    WeightsSource = str | os.PathLike[str] | Threader | Weights | None

METHODS = ("ndthreader", "drnf", "admm", "knn")

of_threaders: LRUCache[object, "Weights"] = LRUCache(2)


@lru_cache(maxsize=len(METHODS))
def new_aligner(method: str, weights: "Weights", language: "Embedder") -> "NetworkAligner":
    from jaxthread.aligners.admm import AdmmAligner
    from jaxthread.aligners.drnf import DrnfAligner
    from jaxthread.aligners.knn import KnnAligner
    from jaxthread.aligners.ndthreader import NdthreaderAligner

    kinds = {
        kind.METHOD: kind for kind in (NdthreaderAligner, DrnfAligner, AdmmAligner, KnnAligner)
    }
    aligner: NetworkAligner = kinds[method](weights, language)
    return aligner


def load_aligner(
    method: str | None = None,
    weights: "WeightsSource" = None,
    language_model: str | os.PathLike[str] | None = None,
) -> "NetworkAligner":
    """With no `method`, the best that the weights have. It stays in memory for the next call."""
    if method not in (None, *METHODS):
        raise InputError(f"no method {method!r}: this version has {', '.join(METHODS)}")
    trained = weights_of(weights)
    folder = language_folder(language_model or getattr(weights, "language_folder", None))
    best = "ndthreader" if "ndthreader" in trained.networks else "drnf"
    return new_aligner(method or best, trained, embedder_of(trained, folder))


def weights_of(source: "WeightsSource") -> "Weights":
    """The same object for the same parameters, and so the same aligner with its encodings."""
    if source is None or isinstance(source, str | os.PathLike):
        # JAX takes a second or two to import: a wrong folder should be refused before that.
        read_text(weights_folder(source) / "config.json")
        from jaxthread.io.weights import load_weights

        return load_weights(weights_folder(source))
    from jaxthread.threader import TRAINED, Threader

    if not isinstance(source, Threader):
        return source
    weights = source.weights()
    if all(weights.fingerprint(name) == source.loaded.fingerprint(name) for name in TRAINED):
        return source.loaded
    return of_threaders.setdefault((source.loaded, *map(weights.fingerprint, TRAINED)), weights)


@lru_cache(maxsize=1)
def embedder_of(weights: "Weights", folder: Path | None) -> "Embedder":
    from jaxthread.aligners.embedding import BatchedLanguageModel

    return BatchedLanguageModel(weights, folder)


def ndthreader_of(aligner: "NetworkAligner") -> "NdthreaderAligner":
    """The aligner of the same weights that predicts and keeps the queries' distograms."""
    return cast("NdthreaderAligner", new_aligner("ndthreader", aligner.weights, aligner.language))


def screen_of(aligner: "NetworkAligner") -> "ScreenAligner | None":
    """The screen that was trained with this aligner's weights, if one was."""
    from jaxthread.aligners.screen import ScreenAligner

    return ScreenAligner(ndthreader_of(aligner)) if "screen" in aligner.weights.networks else None


def for_models(weights: "WeightsSource", language_model: Path | None) -> "NdthreaderAligner":
    """Of those weights if they have a restraint network, and otherwise of the shipped ones."""
    aligner = load_aligner(None, weights, language_model)
    if "restraints" in aligner.weights.networks:
        return ndthreader_of(aligner)
    same = weights_of(None).language.repository == aligner.weights.language.repository
    return ndthreader_of(load_aligner(None, None, language_model if same else None))
