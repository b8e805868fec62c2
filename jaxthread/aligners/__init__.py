"""Aligners: proteins in, alignments out, behind one interface."""

import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, cast

from jaxthread.aligners.decoding import Decoding
from jaxthread.alignment import Alignment
from jaxthread.errors import InputError
from jaxthread.io.alignments import one_word
from jaxthread.io.text import read_text
from jaxthread.padding import padded_size
from jaxthread.proteins import Protein, Template

if TYPE_CHECKING:
    from jaxthread.aligners.ndthreader import NdthreaderAligner
    from jaxthread.aligners.networks import NetworkAligner
    from jaxthread.aligners.screen import ScreenAligner
    from jaxthread.features.language import Embedder, LanguageConfig
    from jaxthread.io.weights import Weights

METHODS = ("ndthreader", "drnf", "admm", "knn")
LIKELY = 0.5
"""A hit of lower probability is not taken for a real one."""
# A query's encoding grows with the square of its length: this many cells take about 300 MB.
QUERY_CELLS_AT_ONCE = 4_000_000
PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the folder inside the package; a checkout has it beside the package.
SHIPPED = (PACKAGE if (PACKAGE / "checkpoints").is_dir() else PACKAGE.parent) / "checkpoints"

log = logging.getLogger(__name__)


class Aligner(Protocol):
    """Each protein is encoded once, in a form that is the aligner's own, and then meets many."""

    def encode_queries(self, queries: Sequence[Protein]) -> list[Any]: ...

    def encode_templates(
        self, templates: Sequence[Template], kept: Path | None = None
    ) -> list[Any]:
        """`kept` is a folder in which the aligner may keep encodings between runs."""

    def align(
        self, encoded_pairs: Sequence[tuple[Any, Any]], decoding: Decoding | None = None
    ) -> list[Alignment]: ...


def align_proteins(
    aligner: Aligner,
    queries: Sequence[Protein],
    templates: Sequence[Template],
    decoding: Decoding | None = None,
) -> list[Alignment]:
    """Align each query to the template beside it, holding few queries' encodings at a time."""
    library = aligner.encode_templates(templates)
    shares: dict[int, list[int]] = defaultdict(list)
    cells = 0
    order = sorted(range(len(queries)), key=lambda i: (len(queries[i]), queries[i].sequence))
    for sequence, members in groupby(order, lambda i: queries[i].sequence):
        cells += padded_size(len(sequence)) ** 2
        shares[cells // QUERY_CELLS_AT_ONCE] += members

    def aligned(share: list[int]) -> dict[int, Alignment]:
        encoded = aligner.encode_queries([queries[i] for i in share])
        pairs = [(query, library[i]) for query, i in zip(encoded, share, strict=True)]
        return dict(zip(share, aligner.align(pairs, decoding), strict=True))

    found = dict(item for share in shares.values() for item in aligned(share).items())
    return [found[i] for i in range(len(queries))]


def align_to_best(
    aligner: Aligner,
    queries: Sequence[Protein],
    choices: Sequence[Sequence[Template]],
    decoding: Decoding,
) -> list[Alignment]:
    """`align_proteins`, where each query has a file's chains to choose from."""
    asked = [query for query, some in zip(queries, choices, strict=True) for _ in some]
    found = iter(align_proteins(aligner, asked, [t for some in choices for t in some], decoding))
    chosen = []
    for some in choices:
        best, *others = sorted(islice(found, len(some)), key=lambda alignment: -alignment.score)
        if others:
            first, second = (f"{a.template.chain} ({a.probability:.2f})" for a in (best, others[0]))
            note = f"Of {len(some)} different chains, {first} fits best; next is {second}."
            log.warning("%s: %s", one_word(best.template.name), note)
            best = replace(best, template=replace(best.template, note=note))
        chosen.append(best)
    return chosen


def further_hits(
    aligner: Aligner, first: Alignment, most: int, decoding: Decoding
) -> list[Alignment]:
    """`first`, and the likely alignments in other registers, up to `most` in all."""
    found = [first]
    if most < 2:
        return found
    (query,), (template,) = (
        aligner.encode_queries([first.query]),
        aligner.encode_templates([first.template]),
    )
    while len(found) < most and len(found[-1].pairs):
        elsewhere = replace(decoding, anchors=(), earlier=[hit.pairs for hit in found])
        (hit,) = aligner.align([(query, template)], elsewhere)
        if hit.probability < LIKELY or not len(hit.pairs):
            break
        found.append(hit)
    return found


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
    folder = Path(weights or SHIPPED).expanduser().resolve()
    local = Path(language_model).expanduser() if language_model else None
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
