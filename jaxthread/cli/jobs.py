"""One query of `jaxthread thread`, and the folder of its results."""

import hashlib
import logging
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
from jaxthread.io.text import read_text
from jaxthread.library.store import Library
from jaxthread.results import Hit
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


class Job(NamedTuple):
    query: Protein
    folder: Path
    run: str

    def digest(self) -> str:
        """No network reads an MSA's insertions, but they are handed on to other programs."""
        parts = self.run, self.query.fingerprint, self.query.name, self.query.a3m
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def is_done(self) -> bool:
        return holds_results(self.folder, self.digest())

    def write(self, hits: list[Hit], seed: int, inputs: Inputs) -> None:
        from jaxthread.report.page import report  # Jinja is slow to import

        alignments, model = [hit.alignment for hit in hits], build_model(hits, seed=seed)
        files = {
            "hits.tsv": as_table(hits),
            "alignments.txt": as_text(alignments),
            "alignments.fasta": as_fasta(alignments),
            "model.pdb": as_pdb(model.as_template()),
            **companion_files(model),
            **{f"handoff/{name}": text for name, text in handoff_files(model).items()},
            "report.html": report(hits, model),
        }
        folder = write_results(self.folder, self.query, self.digest(), files, inputs)
        log.info(
            "%s: best template %s, probability %.2f, model's predicted lDDT %.2f%s%s",
            *(folder, one_word(hits[0].name), hits[0].probability, model.confidence.mean()),
            carried_summary(model),
            "" if hits[0].probability >= LIKELY else f"; {NOTHING_FITS}",
        )
