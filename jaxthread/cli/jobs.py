"""The queries of `jaxthread thread`: each one's folder of results, and the index of them all."""

import hashlib
import json
import logging
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from jaxthread.aligners.pairing import LIKELY
from jaxthread.api import build_model
from jaxthread.io.alignments import as_fasta, as_text, one_word
from jaxthread.io.companions import carried_summary, companion_files
from jaxthread.io.coordinates import as_pdb
from jaxthread.io.handoff import handoff_files
from jaxthread.io.hits import as_table
from jaxthread.io.locations import digest_of_language_model, language_folder, weights_folder
from jaxthread.io.overwriting import Inputs
from jaxthread.io.results import holds_results, write_results
from jaxthread.io.summary import write_summary
from jaxthread.io.text import read_text
from jaxthread.library.store import Library
from jaxthread.report.findings import Findings
from jaxthread.results import Hit
from jaxthread.runtime.files import real
from jaxthread.values.errors import InputError
from jaxthread.values.proteins import Protein
from jaxthread.version import __version__

NOTHING_FITS = "no template is likely to have this fold"

log = logging.getLogger(__name__)


def digest_of_run(
    library: Library, weights: Path | None, language_model: Path | None, *settings: object
) -> str:
    """Changes with anything, the query aside, that would change a result."""
    config = read_text(weights_folder(weights) / "config.json")
    language = digest_of_language_model(language_folder(language_model))
    parts = __version__, library.digest(), config, language
    return hashlib.sha256(repr((parts, settings)).encode()).hexdigest()


def as_flags(options: dict[str, object]) -> str:
    """As they would be typed, less those that are unset. Of a path, only the last name is told."""
    words: list[str] = []
    for name, given in options.items():
        for value in given if isinstance(given, list) else [given]:
            flag = f"--{name.replace('_', '-')}"
            if value is True:
                words.append(flag)
            elif value is not None and value is not False:
                words += [flag, value.name if isinstance(value, Path) else str(value)]
    return shlex.join(words)


def how_made(
    library: Library,
    templates: Path,
    weights: Path | None,
    language_model: Path | None,
    options: dict[str, object],
) -> tuple[tuple[str, str], ...]:
    """For the report, which is sent to others, and so names no folder in full."""
    folder, about = weights_folder(weights), library.about()
    text = read_text(folder / "config.json")
    try:
        config = json.loads(text)
        arrays, repository = config["arrays"], config["language"]["repository"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder}: cannot read the weights ({error})") from error
    language = language_folder(language_model)
    release = [f"{key} {about[key]}" for key in ("version", "date") if about.get(key)]
    contents = [f"{len(library.entries()):,} chains", *release, f"digest {library.digest()[:12]}"]
    return (
        ("Version", f"jaxthread {__version__}"),
        ("Weights", f"{folder.name if weights else 'shipped'} ({arrays})"),
        ("Language model", language.name if language else repository),
        ("Library", f"{real(templates).name}: {', '.join(contents)}"),
        ("Options", as_flags(options)),
    )


def write_index(output: Path, queries: Sequence[Protein], inputs: Inputs) -> None:
    """The results themselves are written by now, so a file in the way is no failure."""
    from jaxthread.report.page import index  # Jinja is slow to import

    try:
        if page := write_summary(output, queries, index, inputs):
            log.info("%s lists the queries", page)
    except (InputError, OSError) as error:
        log.warning("the queries are not listed: %s", error)


class Job(NamedTuple):
    query: Protein
    folder: Path
    run: str
    made: tuple[tuple[str, str], ...] = ()

    def digest(self) -> str:
        """No network reads an MSA's insertions, but they are handed on to other programs."""
        parts = self.run, self.query.fingerprint, self.query.name, self.query.a3m
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def is_done(self) -> bool:
        return holds_results(self.folder, self.digest())

    def write(self, hits: list[Hit], seed: int, inputs: Inputs) -> None:
        from jaxthread.report.page import report  # Jinja is slow to import

        alignments, model = [hit.alignment for hit in hits], build_model(hits, seed=seed)
        findings = Findings(hits, model)
        files = {
            "hits.tsv": as_table(hits),
            "alignments.txt": as_text(alignments),
            "alignments.fasta": as_fasta(alignments),
            "model.pdb": as_pdb(model.as_template()),
            **companion_files(model),
            **{f"handoff/{name}": text for name, text in handoff_files(model).items()},
            "report.html": report(findings, dict(self.made)),
        }
        folder = write_results(
            self.folder, self.query, self.digest(), files, inputs, **findings.summary()
        )
        log.info(
            "%s: %s %s, probability %.2f, model's predicted lDDT %.2f%s",
            folder,
            "best template" if hits[0].probability >= LIKELY else f"{NOTHING_FITS}; the nearest is",
            *(one_word(hits[0].name), hits[0].probability, model.confidence.mean()),
            carried_summary(model),
        )
