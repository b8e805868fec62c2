"""Queries and templates from whatever the caller has: text, paths or Biopython objects."""

import io
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from jaxthread.io.distances import read_distances
from jaxthread.io.entries import entry_file
from jaxthread.io.fasta import OnError, refuse, refuse_nucleotides, to_protein
from jaxthread.io.identifiers import parse_reference
from jaxthread.io.profiles import add_profile
from jaxthread.io.queries import parse_queries
from jaxthread.io.structure import STRUCTURE_SUFFIX, from_biopython, read_choices
from jaxthread.io.text import STANDARD_STREAM, as_path, read_text, without_gz
from jaxthread.values.errors import InputError
from jaxthread.values.proteins import Protein, Template

if TYPE_CHECKING:
    from Bio.PDB.Chain import Chain
    from Bio.Seq import Seq
    from Bio.SeqRecord import SeqRecord

T = TypeVar("T")
PathLike: TypeAlias = str | os.PathLike[str]
QuerySource: TypeAlias = "PathLike | Seq | SeqRecord | Protein"
TemplateSource: TypeAlias = "PathLike | Chain | Template"


def is_file_name(text: str) -> bool:
    """Whether to take `text` as a path even if there is no such file: "query" spells a peptide."""
    if "\n" in text or "\r" in text or text.startswith(">"):
        return False
    short_word = len(text) < 20 and " " not in text and not re.fullmatch(r"[A-Z]*\*?", text)
    return os.path.lexists(text) or short_word or bool(re.search(r"[./\\_~]", text))


def read_queries(path: Path, on_error: OnError, protein: bool) -> list[Protein]:
    text, plain = read_text(path, nulls=True), without_gz(path)
    if STRUCTURE_SUFFIX.fullmatch(plain.suffix):
        raise InputError(f"{path}: is a structure; the query comes first, as a FASTA file")
    errors: list[InputError] = []
    try:
        name = "query" if path == STANDARD_STREAM else plain.stem
        proteins = parse_queries(text, plain.suffix, name, errors.append, protein)
    except InputError as error:
        proteins, errors = [], [error]
    for cause in errors:
        on_error(InputError(f"{path}: {cause}"))
    return proteins


def as_queries(
    source: QuerySource, on_error: OnError = refuse, protein: bool = False
) -> list[Protein]:
    """With `protein`, a sequence of the letters of DNA is taken as a protein."""
    if isinstance(source, Protein):
        return [source]
    if isinstance(source, os.PathLike) or (isinstance(source, str) and is_file_name(source)):
        return read_queries(as_path(source), on_error, protein)
    if isinstance(source, str):
        text = io.StringIO(source.removeprefix("\ufeff"), newline=None).read()
        return parse_queries(text, "", "query", on_error, protein)
    from Bio.Seq import MutableSeq, Seq
    from Bio.SeqRecord import SeqRecord

    if isinstance(source, SeqRecord):
        name, letters = source.id or "query", str(source.seq or "")
    elif isinstance(source, Seq | MutableSeq):
        name, letters = "query", str(source)
    else:
        raise TypeError(f"a query is a sequence, a path, a Seq or a SeqRecord, not {type(source)}")
    if not protein:
        refuse_nucleotides(name, letters)
    return [to_protein(name, letters)]


def as_query(source: QuerySource, protein: bool = False) -> Protein:
    queries = as_queries(source, protein=protein)
    if len(queries) > 1:
        where = "the query text" if "\n" in str(source) else source
        raise InputError(f"{where}: holds {len(queries)} sequences where one is needed")
    return queries[0]


def with_distances(query: Protein, path: PathLike | None) -> Protein:
    if path is None:
        return query
    return replace(query, distances=read_distances(as_path(path), query))


def choices_at(path: Path, chain: str | None) -> list[Template]:
    """In a file, or else in the public entry that its name stands for."""
    if os.path.lexists(path) or not re.match(r"(?i)(pdb|afdb):", str(path)):
        return read_choices(path, chain)
    if not (reference := parse_reference(str(path))):
        raise InputError(f"{path}: no such file, and no entry such as pdb:5MDH_A or afdb:P00750")
    try:
        file = entry_file(reference)
    except InputError as error:
        raise InputError(f"{path} has not been fetched: {error}") from error
    return read_choices(file, reference.chain or chain)


def as_choices(
    source: TemplateSource,
    chain: str | None = None,
    residues: str | None = None,
    profile: PathLike | None = None,
    mask_plddt: bool | None = None,
) -> list[Template]:
    """The chains that the caller may mean, longest first."""
    if isinstance(source, Template):
        choices = [source]
    elif isinstance(source, str | os.PathLike):
        choices = choices_at(as_path(source), chain)
    elif getattr(source, "level", None) == "C":
        choices = [from_biopython(source)]
    else:
        raise TypeError(f"a template is a path or a Biopython chain, not {type(source)}")
    choices = [choice.with_masking(mask_plddt) for choice in choices]
    if profile is not None:
        choices = [c for c in add_profile(choices, as_path(profile)) if c.profile]
    return [only(choices, "a range of residues").between(residues)] if residues else choices


def only(choices: Sequence[Template], what: str) -> Template:
    if len(choices) > 1:
        chains = ", ".join(choice.chain for choice in choices)
        raise InputError(f"{choices[0].name}: {what} needs a chain to be named, of {chains}")
    return choices[0]


def as_template(
    source: TemplateSource, chain: str | None = None, profile: PathLike | None = None
) -> Template:
    return as_choices(source, chain, None, profile)[0]


def read_once(sources: Sequence[Any], read: Callable[[Any], T]) -> list[T]:
    """`read` of each source, without reading the same path or object twice."""
    keys = [source if isinstance(source, str | Path) else id(source) for source in sources]
    results = {key: read(source) for key, source in dict(zip(keys, sources, strict=True)).items()}
    return [results[key] for key in keys]
