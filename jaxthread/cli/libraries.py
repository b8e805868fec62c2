"""The commands that build and change template libraries."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from jaxthread.aligners.loading import screen_of
from jaxthread.api import ready_aligner
from jaxthread.cli.arguments import Language, MaskPlddt, Weights, check_folder, checked_inputs
from jaxthread.io.hits import joined_tables
from jaxthread.io.structure import is_structure_file, structure_files
from jaxthread.io.text import STANDARD_STREAM, write_text
from jaxthread.library.indexing import Shard, add_files, encode_fully, remask, remasked, summarise
from jaxthread.library.store import is_library, open_library
from jaxthread.runtime.files import real
from jaxthread.values.errors import InputError

log = logging.getLogger(__name__)


def index(
    folder: Annotated[
        Path, typer.Argument(help="A folder tree of PDB or mmCIF files, or a library.")
    ],
    output: Annotated[Path, typer.Option("-o", "--output", help="The library, which is a folder.")],
    shard: Annotated[
        str, typer.Option(metavar="I/N", help="Only the Ith of N parts of the files.")
    ] = "1/1",
    keep_missing: Annotated[
        bool,
        typer.Option("--keep-missing", help="Go on searching files that have left the folder."),
    ] = False,
    full: Annotated[
        bool,
        typer.Option("--full", help="Compare contents, and run the language model on each chain."),
    ] = False,
    mask_plddt: MaskPlddt = None,
    weights: Weights = None,
    language_model: Language = None,
) -> None:
    """Build a library, or bring one up to date. A run that was stopped picks up where it was."""
    part = Shard.parse(shard)
    check_folder(output)
    only_encode = is_library(output) and real(folder) == real(output)
    if only_encode:
        only_encode = not any(map(is_structure_file, folder.rglob("*")))
    elif not folder.is_file():
        structure_files(folder)  # A mistyped folder should not leave an empty library behind.
    with open_library(output, create=True) as library:
        if not only_encode:
            add_files(library, folder, part, keep_missing, not full, mask_plddt)
        elif mask_plddt is not None:
            remask(library, remasked(library, mask_plddt))
        aligner = ready_aligner(weights=weights, language_model=language_model)
        if screen := screen_of(aligner):
            summarise(library, screen)
            with library.writing():
                library.forget_summaries(but=screen.weights.fingerprint("screen"))
        if full and aligner.templates_need_language():
            encode_fully(library, aligner)
        log.info("%s: %d chains", output, len(library.entries()))


def remove(
    library: Annotated[Path, typer.Argument(help="A folder written by `index`.")],
    names: Annotated[list[str] | None, typer.Argument(help="As `search` gives them.")] = None,
    missing: Annotated[
        bool, typer.Option("--missing", help="Also those whose files have gone.")
    ] = False,
) -> None:
    """Delete templates from a library."""
    with open_library(library) as opened, opened.writing():
        entries = {entry.name: entry for entry in opened.entries()}
        if unknown := [name for name in names or () if name not in entries]:
            raise InputError(
                f"{library}: has no template named {unknown[0]!r}; nothing was removed"
            )
        opened.remove([entries[name] for name in names or ()], missing)
        log.info("%s: %d chains", library, len(opened.entries()))


def merge(
    parts: Annotated[
        list[Path], typer.Argument(help="Libraries, or tables from `search`, in order.")
    ],
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="A library to add to, or a file.")
    ] = None,
) -> None:
    """Join the results of `--shard` runs."""
    if not any(map(is_library, parts)):
        checked_inputs(output, *parts)
        write_text(output or STANDARD_STREAM, joined_tables(parts))
        return
    if output is None:
        raise InputError("merging libraries needs -o LIBRARY")
    check_folder(output)
    if strays := [part for part in parts if not is_library(part)]:
        raise InputError(f"{strays[0]}: not a library, as the other parts are")
    with open_library(output, create=True) as whole:
        for part in (part for part in parts if real(part) != real(output)):
            with open_library(part) as other:
                whole.absorb(other)
        log.info("%s: %d chains", output, len(whole.entries()))
