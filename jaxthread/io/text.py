"""Text in and out of files."""

import gzip
import zlib
from contextlib import nullcontext
from pathlib import Path

from jaxthread.runtime.files import replacing
from jaxthread.values.errors import InputError


def without_gz(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def read_text(path: Path) -> str:
    """A file's text with Unix line ends, decompressed if its name ends in `.gz`."""
    opener = open if path == without_gz(path) else gzip.open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            # HH-suite's databases end each entry with a null.
            text: str = file.read().removesuffix("\0")
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
    if "\0" in text:
        raise InputError(f"{path}: not UTF-8 text (save it as such, or name a gzipped file *.gz)")
    if not text.strip():
        raise InputError(f"{path}: the file is empty")
    return text


def write_text(path: Path, text: str) -> None:
    # A device or a pipe, such as /dev/null, is written to and never replaced.
    is_stream = path.is_char_device() or path.is_fifo()
    with nullcontext(path) if is_stream else replacing(path.resolve()) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")
