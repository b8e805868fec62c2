"""The commands that build and change template libraries."""

import logging
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table

from jaxthread.aligners.loading import screen_of
from jaxthread.api import ready_aligner
from jaxthread.cli.arguments import (
    Language,
    MaskPlddt,
    Offline,
    Weights,
    check_folder,
    checked_inputs,
)
from jaxthread.io.addresses import COLLECTIONS
from jaxthread.io.collections import is_collection
from jaxthread.io.hits import joined_tables
from jaxthread.io.locations import libraries_folder
from jaxthread.io.structure import is_structure_file, structure_files
from jaxthread.io.text import STANDARD_STREAM, write_text
from jaxthread.library.indexing import Shard, add_files, encode_fully, remask, remasked, summarise
from jaxthread.library.public import install, installed, locate, workshop
from jaxthread.library.store import Library, is_library, open_library
from jaxthread.runtime.files import real
from jaxthread.values.errors import InputError

log = logging.getLogger(__name__)


def encode(library: Library, **settings: Path | None) -> None:
    if screen := screen_of(ready_aligner(**settings)):
        with library.writing():  # First, so that the new ones take their room.
            library.forget_summaries(but=screen.weights.fingerprint("screen"))
        summarise(library, screen)


def list_collections() -> None:
    table = Table("name", "holds", "fetches", "takes", "licence", "installed", box=None)
    for name, public in COLLECTIONS.items():
        state = "in part" if workshop(name).exists() else "no"
        if about := installed(name):
            state = f"{about['date']}, {about['chains']} chains"
        sizes = (f"{size:g} GB" for size in (public.download, public.installed))
        table.add_row(name, public.contents, *sizes, public.licence, state)
    console = Console(markup=False, highlight=False)
    console.width = console.width if console.is_terminal else 200
    console.print(table)
    console.print(f"\nThe sizes are rough. Libraries are kept in {libraries_folder()}")


def download(
    name: Annotated[str | None, typer.Argument(help=f"{', '.join(COLLECTIONS)}.")] = None,
    url: Annotated[
        str | None, typer.Option(help="Another copy of its archive: an address, or a file.")
    ] = None,
    weights: Weights = None,
    offline: Offline = False,
) -> None:
    """Fetch and index a public collection, or bring it up to date. With no NAME, list them."""
    if name is None:
        if url:
            raise InputError(f"--url needs the collection's name: {', '.join(COLLECTIONS)}")
        list_collections()
        return
    changed = install(name := name.lower(), url, partial(encode, weights=weights))
    log.info(
        "%s is %s: %s chains. Next: jaxthread thread QUERY.fasta %s -o out",
        *(name, "ready" if changed else "up to date", installed(name)["chains"], name),
    )


def index(
    folder: Annotated[
        Path, typer.Argument(help="A folder of structures, a tar archive, a database or a library.")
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
        only_encode = not (any(map(is_structure_file, folder.rglob("*"))) or is_collection(folder))
    elif not (folder.is_file() or is_collection(folder)):
        structure_files(folder)  # A mistyped folder should not leave an empty library behind.
    with open_library(output, create=True) as library:
        if not only_encode:
            add_files(library, folder, part, keep_missing, not full, mask_plddt)
        elif mask_plddt is not None:
            remask(library, remasked(library, mask_plddt))
        encode(library, weights=weights, language_model=language_model)
        aligner = ready_aligner(weights=weights, language_model=language_model)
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
    with open_library(locate(library)) as opened, opened.writing():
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
