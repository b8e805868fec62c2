"""The public functions."""

from collections.abc import Iterable
from typing import TypedDict, Unpack

from jaxthread.aligners import align_proteins, load_aligner
from jaxthread.alignment import Alignment
from jaxthread.io.sources import (
    PathLike,
    QuerySource,
    TemplateSource,
    as_query,
    as_template,
    read_once,
    read_templates,
)
from jaxthread.search.ranking import Hit, rank


class Settings(TypedDict, total=False):
    method: str
    weights: PathLike | None
    """A folder written by `python -m train`, in place of the shipped weights."""
    language_model: PathLike | None
    """A folder with ESM-2's `config.json` and `model.safetensors`, in place of the hub's."""


def align(
    query: QuerySource,
    template: TemplateSource,
    *,
    chain: str | None = None,
    **settings: Unpack[Settings],
) -> Alignment:
    """Align a sequence to a structure.

    `query` is a sequence, a FASTA path, a `Seq` or a `SeqRecord`. `template` is a PDB or mmCIF path
    or a Biopython chain. `chain` picks one of a file's chains; the default is the longest.

    >>> alignment = align("examples/query.fasta", "examples/templates/1A8O.pdb.gz")
    >>> alignment.pairs.shape[1], len(alignment.pairs) == len(alignment.confidence)
    (2, True)
    """
    return align_many([(query, template)], chain=chain, **settings)[0]


def align_many(
    pairs: Iterable[tuple[QuerySource, TemplateSource]],
    *,
    chain: str | None = None,
    **settings: Unpack[Settings],
) -> list[Alignment]:
    """`align` for each (query, template), in order. A protein named many times is encoded once."""
    sources = list(pairs)
    queries = read_once([query for query, _ in sources], as_query)
    templates = read_once([template for _, template in sources], lambda t: as_template(t, chain))
    return align_proteins(load_aligner(**settings), queries, templates) if sources else []


def search(
    query: QuerySource, templates: PathLike, *, top: int = 0, **settings: Unpack[Settings]
) -> list[Hit]:
    """Every protein chain in a folder of structures, best first; with `top`, only so many."""
    protein, library = as_query(query), read_templates(templates)
    return next(rank(load_aligner(**settings), [protein], library, top))
