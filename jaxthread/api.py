"""The public functions."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from jaxthread.aligners.decoding import Decoder, Decoding, Ends
from jaxthread.aligners.loading import for_models, load_aligner
from jaxthread.aligners.pairing import align_to_best, further_hits
from jaxthread.io.collections import database_files
from jaxthread.io.given import files_named, given_alignments, read_rows
from jaxthread.io.locations import language_folder
from jaxthread.io.overwriting import Inputs, inputs_among
from jaxthread.io.repacking import put_in, read_packable
from jaxthread.io.sources import (
    PathLike,
    QuerySource,
    TemplateSource,
    as_choices,
    as_queries,
    as_query,
    only,
    read_once,
    with_distances,
)
from jaxthread.io.text import as_path, without_gz
from jaxthread.library.completion import completed
from jaxthread.library.indexing import templates_at
from jaxthread.library.public import DEFAULT, locate
from jaxthread.library.ranking import MOST_TEMPLATES, SHORTLIST, for_modelling
from jaxthread.library.selection import Selection
from jaxthread.library.store import Library
from jaxthread.results import Alignment, Hit, Hits, Model, Packed
from jaxthread.runtime.startup import check_not_forked
from jaxthread.values import alignment, hit
from jaxthread.values.errors import InputError
from jaxthread.values.proteins import Protein, Template

if TYPE_CHECKING:
    from jaxthread.aligners.networks import NetworkAligner
    from jaxthread.threader import Threader

FILE_OPTIONS = ("weights", "language_model", "distances", "template_profile")
MASKED_HITS_SHOWN = 3
PUBLIC_TOP = 100

log = logging.getLogger(__name__)


class Settings(TypedDict, total=False):
    method: str | None
    """"ndthreader" (the default), "drnf", "admm" or "knn"."""
    weights: "PathLike | Threader | None"
    """A `Threader`, or a folder that one or `python -m train` wrote."""
    language_model: PathLike | None
    """A folder with ESM-2's `config.json` and `model.safetensors`, in place of the hub's."""


class Options(Settings, total=False):
    protein: bool
    """Take a query for a protein though its letters are those of DNA."""
    mask_plddt: bool | None
    """Whether to leave out residues of low pLDDT. The default does so in predictors' files."""
    chain: str | None
    """One of a file's chains. The default is the one that fits best."""
    residues: str | None
    """A part of the chain, in the author's numbers, such as "10-120"."""
    distances: PathLike | None
    """The query's own: a trRosetta-style npz, a CASP RR file or a predicted structure."""
    template_profile: PathLike | None
    """An MSA or a profile of the template."""
    decoder: Decoder | None
    cut: float
    """Pairs of lower confidence are left out."""
    ends: Ends
    anchors: Sequence[tuple[int, int]]
    """Pairs that must be matched, counted as `Alignment.pairs` are."""


def split_options(options: Mapping[str, Any]) -> tuple[Decoding, dict[str, Any]]:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unknown keywords {sorted(unknown)}; see jaxthread.api.Options")
    decoding = Decoding(**{k: v for k, v in options.items() if k in Decoding.__annotations__})
    return decoding, {k: v for k, v in options.items() if k in Settings.__annotations__}


def ready_aligner(**settings: Any) -> "NetworkAligner":
    """`load_aligner`, in a process that is fit to run it."""
    check_not_forked()
    aligner = load_aligner(**settings)
    from jaxthread.runtime.programs import mend_cache  # brings in JAX

    mend_cache()
    return aligner


def say_masked(alignments: Iterable[alignment.Alignment], most: int | None = None) -> None:
    notes = dict.fromkeys(filter(None, (one.template.masking_note() for one in alignments)))
    for note in list(notes)[:most]:
        log.warning("%s", note)
    if most and len(notes) > most:
        log.warning("%d more hits have masked residues, which their table lists", len(notes) - most)


def align(query: QuerySource, template: TemplateSource, **options: Unpack[Options]) -> Alignment:
    """Align a sequence to a structure.

    `query` is a sequence, a `Seq`, a `SeqRecord`, or the path of a FASTA file, an MSA or a
    profile. `template` is a PDB or mmCIF path, an entry such as "pdb:5MDH_A" or a Biopython chain.

    >>> alignment = align("examples/query.fasta", "examples/templates/5MDH.pdb.gz")
    >>> alignment.pairs.shape[1], len(alignment.pairs) == len(alignment.confidence)
    (2, True)
    """
    return align_many([(query, template)], **options)[0]


def align_many(
    pairs: Iterable[tuple[QuerySource, TemplateSource]], **options: Unpack[Options]
) -> list[Alignment]:
    """`align` for each (query, template), in order. A protein named many times is encoded once."""
    sources, (decoding, settings) = list(pairs), split_options(options)
    distances, part = (
        options.get("distances"),
        (options.get("chain"), options.get("residues"), options.get("template_profile")),
    )
    protein, mask_plddt = options.get("protein", False), options.get("mask_plddt")
    queries = read_once(
        [q for q, _ in sources], lambda q: with_distances(as_query(q, protein), distances)
    )
    choices = read_once([t for _, t in sources], lambda t: as_choices(t, *part, mask_plddt))
    if len(decoding.anchors):
        for query, some in zip(queries, choices, strict=True):
            decoding.check(query, only(some, "an anchor"))
    found = align_to_best(ready_aligner(**settings), queries, choices, decoding) if sources else []
    say_masked(found)
    shared = inputs_among(*(value for key, value in options.items() if key in FILE_OPTIONS))
    return [
        Alignment.of(one, shared + inputs_among(*pair))
        for one, pair in zip(found, sources, strict=True)
    ]


def align_repeats(
    query: QuerySource, template: TemplateSource, most: int = 10, **options: Unpack[Options]
) -> list[Alignment]:
    """`align`'s result, then each further one that is likely and in another register."""
    first, (decoding, settings) = align(query, template, **options), split_options(options)
    found = further_hits(ready_aligner(**settings), first, most, decoding)
    return [Alignment.of(one, first.inputs) for one in found]


def read_alignments(
    path: PathLike,
    query: QuerySource,
    *templates: TemplateSource,
    chain: str | None = None,
    residues: str | None = None,
    distances: PathLike | None = None,
    protein: bool = False,
    weights: "PathLike | Threader | None" = None,
    language_model: PathLike | None = None,
) -> list[Alignment]:
    """Your own alignment, as FASTA, a3m, PIR or Clustal, for `build_model` to follow exactly.

    It is taken as true: each confidence is 1, and so is the probability. A PIR file that names
    the structures beside it needs no `templates`.
    """
    file, read = as_path(path), with_distances(as_query(query, protein), distances)
    rows = read_rows(file)
    sources = templates or files_named(rows, file)

    def chains(source: TemplateSource, named: str | None) -> list[Template]:
        return as_choices(source, chain or named, residues, None, False)

    def stem(source: TemplateSource) -> str:
        is_path = isinstance(source, str | os.PathLike)
        return without_gz(as_path(str(source))).stem if is_path else chains(source, None)[0].name

    readers = [(stem(source), cache(partial(chains, source))) for source in sources]
    found = given_alignments(file, rows, read, readers)
    made_by = weights, language_folder(language_model)
    inputs = inputs_among(path, query, *sources, distances, weights, language_model)
    return [Alignment.of(replace(one, made_by=made_by), inputs) for one in found]


def search_proteins(
    queries: Sequence[Protein],
    library: Library,
    top: int | None,
    shortlist: int,
    settings: Mapping[str, Any],
    inputs: Inputs = (),
    selection: Selection | None = None,
) -> Iterator[list[Hit]]:
    if top is None:
        top = PUBLIC_TOP if library.about() else 0
    if min(top, shortlist) < 0:
        raise InputError("top and shortlist are counts, with 0 for all")
    if not queries:
        return
    aligner = ready_aligner(**settings)
    from jaxthread.library.cascade import searching  # brings in JAX

    with searching(aligner, library, int(shortlist), selection) as loaded:
        for query in queries:
            hits = loaded.hits(query, int(top))
            say_masked([one.alignment for one in hits], MASKED_HITS_SHOWN)
            yield Hits.of(hits, inputs)


def search(
    query: QuerySource,
    templates: PathLike = DEFAULT,
    *,
    top: int | None = None,
    shortlist: int = SHORTLIST,
    exclude: str | Sequence[str] = (),
    max_identity: float = 1.0,
    keep_copies: bool = False,
    distances: PathLike | None = None,
    protein: bool = False,
    mask_plddt: bool | None = None,
    **settings: Unpack[Settings],
) -> list[Hit]:
    """The chains of a library, a folder, an archive or a database, best first.

    `top` is how many, with near copies folded under their best member; 0 is all, unfolded. That is
    the default, but for a downloaded library, which gives 100. The `shortlist` best (0 for all) get
    the whole aligner, and the rest a rougher one. `exclude` names templates to leave out.
    """
    read = with_distances(as_query(query, protein), distances)
    path, selection = locate(templates), Selection(exclude, max_identity, keep_copies)
    inputs = inputs_among(query, path, *database_files(path), distances, *settings.values())
    with templates_at(path, mask_plddt) as library:
        (hits,) = search_proteins([read], library, top, shortlist, settings, inputs, selection)
    return hits


def search_many(
    queries: "QuerySource | Iterable[QuerySource]",
    templates: PathLike = DEFAULT,
    *,
    top: int | None = None,
    shortlist: int = SHORTLIST,
    exclude: str | Sequence[str] = (),
    max_identity: float = 1.0,
    keep_copies: bool = False,
    protein: bool = False,
    mask_plddt: bool | None = None,
    **settings: Unpack[Settings],
) -> Iterator[list[Hit]]:
    """`search` for each query in turn, with one load. `queries` may be a FASTA file of many."""
    sources: Any = (
        list(queries) if isinstance(queries, list | tuple | set | Iterator) else [queries]
    )
    proteins = [one for source in sources for one in as_queries(source, protein=protein)]
    path, selection = locate(templates), Selection(exclude, max_identity, keep_copies)
    inputs = inputs_among(*sources, path, *database_files(path), *settings.values())
    with templates_at(path, mask_plddt) as library:
        yield from search_proteins(proteins, library, top, shortlist, settings, inputs, selection)


def build_model(
    alignments: alignment.Alignment | Sequence[alignment.Alignment] | Sequence[hit.Hit],
    *,
    seed: int = 0,
) -> Model:
    """The query with all its heavy atoms, from one alignment or several.

    Given the hits of a search, it takes the best few, and one for each domain. For a template
    from a Foldseek database, it fetches the full entry.
    """
    given: list[Any] = (
        [alignments] if isinstance(alignments, alignment.Alignment) else list(alignments)
    )
    chosen = for_modelling(given) if given and isinstance(given[0], hit.Hit) else given
    if not 0 < len(chosen) <= MOST_TEMPLATES:
        raise InputError(f"a model takes 1 to {MOST_TEMPLATES} alignments, not {len(chosen)}")
    if len({one.query.sequence for one in chosen}) > 1:
        raise InputError("a model's alignments must all be of one query")
    check_not_forked()
    reader = for_models(*chosen[0].made_by)
    from jaxthread.modelling.builder import Builder  # brings in JAX
    from jaxthread.modelling.carrying import with_carried
    from jaxthread.modelling.side_chains.packing import with_all_atoms

    chosen = [completed(one) for one in chosen]
    # Ligands are placed twice: for the side chains to avoid, and then between those.
    return Model.of(with_carried(with_all_atoms(with_carried(Builder(reader).build(chosen, seed)))))


def pack(structure: PathLike) -> Packed:
    """A PDB or mmCIF file with new side chains on all its chains, whose backbones do not move.

    Ligands, waters, modified residues and side chains that are bound to a ligand stay as they are.
    """
    found = read_packable(as_path(structure))
    check_not_forked()
    from jaxthread.modelling.side_chains.packing import Obstacles, on_fixed_backbones
    from jaxthread.runtime.programs import mend_cache

    mend_cache()
    put_in(found, on_fixed_backbones(found.chains, Obstacles.of(found.others, found.elements)))
    return Packed(found.structure, inputs_among(structure))
