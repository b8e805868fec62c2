"""Aligners: proteins in, alignments out, behind one interface."""

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any, Protocol

from jaxthread.alignment import Alignment
from jaxthread.errors import InputError
from jaxthread.io.text import read_text
from jaxthread.proteins import Protein, Template

METHODS = ("drnf",)
DEFAULT_METHOD = "drnf"
# A query's encoding grows with the square of its length: this many cells take about 200 MB.
QUERY_CELLS_AT_ONCE = 4_000_000
PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the folder inside the package; a checkout has it beside the package.
SHIPPED = (PACKAGE if (PACKAGE / "checkpoints").is_dir() else PACKAGE.parent) / "checkpoints"


class Aligner(Protocol):
    """Each protein is encoded once, in a form that is the aligner's own, and then meets many."""

    def encode_queries(self, queries: Sequence[Protein]) -> list[Any]: ...

    def encode_templates(self, templates: Sequence[Template]) -> list[Any]: ...

    def align(self, encoded_pairs: Sequence[tuple[Any, Any]]) -> list[Alignment]: ...


def align_proteins(
    aligner: Aligner, queries: Sequence[Protein], templates: Sequence[Template]
) -> list[Alignment]:
    """Align each query to the template beside it, holding few queries' encodings at a time."""
    library = aligner.encode_templates(templates)
    shares: dict[int, list[int]] = defaultdict(list)
    cells = 0
    order = sorted(range(len(queries)), key=lambda i: (len(queries[i]), queries[i].sequence))
    for sequence, members in groupby(order, lambda i: queries[i].sequence):
        cells += max(len(sequence), 128) ** 2
        shares[cells // QUERY_CELLS_AT_ONCE] += members
    found: dict[int, Alignment] = {}
    for share in shares.values():
        encoded = aligner.encode_queries([queries[i] for i in share])
        pairs = [(query, library[i]) for query, i in zip(encoded, share, strict=True)]
        found.update(zip(share, aligner.align(pairs), strict=True))
    return [found[i] for i in range(len(queries))]


def load_aligner(
    method: str = DEFAULT_METHOD,
    weights: str | os.PathLike[str] | None = None,
    language_model: str | os.PathLike[str] | None = None,
) -> Aligner:
    """The aligner for these folders. It stays in memory for the next call."""
    if method not in METHODS:
        raise InputError(f"no method {method!r}: this version has {', '.join(METHODS)}")
    folder = Path(weights or SHIPPED).expanduser().resolve()
    local = Path(language_model).expanduser() if language_model else None
    return _load(folder, read_text(folder / "config.json"), local)


@lru_cache(maxsize=1)
def _load(folder: Path, _config: str, language_model: Path | None) -> Aligner:
    """`_config` is only part of the cache's key, so that weights written anew are read anew."""
    # These bring in JAX, which takes a second or two: bad input should be refused before that.
    from jaxthread.aligners.drnf import DrnfAligner
    from jaxthread.features.language import LanguageModel
    from jaxthread.io.weights import read_weights

    weights = read_weights(folder)
    return DrnfAligner(weights, LanguageModel(weights.language, language_model))
