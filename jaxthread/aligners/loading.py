"""From a method's name and weights to an aligner. JAX is imported only when one is asked for."""

import os
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, cast

from jaxthread.io.text import as_path, read_text
from jaxthread.runtime.files import real
from jaxthread.values.errors import InputError

if TYPE_CHECKING:
    from jaxthread.aligners.ndthreader import NdthreaderAligner
    from jaxthread.aligners.networks import NetworkAligner
    from jaxthread.aligners.screen import ScreenAligner
    from jaxthread.features.language import Embedder, LanguageConfig
    from jaxthread.io.weights import Weights

METHODS = ("ndthreader", "drnf", "admm", "knn")
PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the folder inside the package; a checkout has it beside the package.
SHIPPED = (PACKAGE if (PACKAGE / "checkpoints").is_dir() else PACKAGE.parent) / "checkpoints"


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
    weights: str | os.PathLike[str] | None = None,
    language_model: str | os.PathLike[str] | None = None,
) -> "NetworkAligner":
    """With no `method`, the best that the weights have. It stays in memory for the next call."""
    if method not in (None, *METHODS):
        raise InputError(f"no method {method!r}: this version has {', '.join(METHODS)}")
    folder = real(as_path(weights or SHIPPED))
    local = as_path(language_model) if language_model else None
    trained = _weights(folder, read_text(folder / "config.json"))
    best = "ndthreader" if "ndthreader" in trained.networks else "drnf"
    language = _language(trained.language, local, trained if trained.tuned else None)
    return new_aligner(method or best, trained, language)


def reader_of(aligner: "NetworkAligner") -> "NdthreaderAligner":
    """The aligner of the same weights that predicts and keeps the queries' distograms."""
    return cast("NdthreaderAligner", new_aligner("ndthreader", aligner.weights, aligner.language))


def screen_of(aligner: "NetworkAligner") -> "ScreenAligner | None":
    """The screen that was trained with this aligner's weights, if one was."""
    from jaxthread.aligners.screen import ScreenAligner

    return ScreenAligner(reader_of(aligner)) if "screen" in aligner.weights.networks else None


def reader_with(
    network: str, weights: Path | None, language_model: Path | None
) -> "NdthreaderAligner":
    """Of those weights if they have `network`, and otherwise of the shipped ones."""
    aligner = load_aligner(None, weights, language_model)
    if network in aligner.weights.networks:
        return reader_of(aligner)
    shipped = load_aligner(None, None, language_model)
    same = shipped.weights.language.repository == aligner.weights.language.repository
    return reader_of(shipped if same else load_aligner())


@lru_cache(maxsize=2)
def _weights(folder: Path, _config: str) -> "Weights":
    """`_config` is only part of the cache's key, so that weights written anew are read anew."""
    # This brings in JAX, which takes a second or two: bad input should be refused before that.
    from jaxthread.io.weights import read_weights

    return read_weights(folder)


@lru_cache(maxsize=1)
def _language(config: "LanguageConfig", folder: Path | None, tuned: "Weights | None") -> "Embedder":
    from jaxthread.features.language import OnDemand

    return OnDemand(config, folder, tuned.tuned if tuned else None)
