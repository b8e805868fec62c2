"""One query of `jaxthread thread`, and the folder of its results."""

import hashlib
import logging
from pathlib import Path
from typing import NamedTuple

from jaxthread.aligners.loading import SHIPPED
from jaxthread.aligners.pairing import LIKELY
from jaxthread.api import build_model
from jaxthread.io.alignments import as_fasta, as_text, one_word
from jaxthread.io.hits import as_table
from jaxthread.io.text import read_text, write_text
from jaxthread.library.store import Library
from jaxthread.results import Hit
from jaxthread.runtime.files import remove_scratch
from jaxthread.values.proteins import Protein
from jaxthread.version import __version__

NOTHING_FITS = "no template is likely to have this fold"
FILES = ("hits.tsv", "alignments.txt", "alignments.fasta", "model.pdb", "report.html", "handoff")

log = logging.getLogger(__name__)


def digest_of_run(library: Library, weights: Path | None, *settings: object) -> str:
    """Changes with anything, the query aside, that would change a result."""
    config = read_text((weights or SHIPPED).expanduser() / "config.json")
    return hashlib.sha256(
        repr((__version__, library.digest(), config, settings)).encode()
    ).hexdigest()


class Job(NamedTuple):
    query: Protein
    folder: Path
    run: str

    def mark(self) -> tuple[Path, str]:
        """The file that is written last, and what it holds."""
        return (
            self.folder / ".done",
            f"{self.run} {self.query.fingerprint} {one_word(self.query.name)}\n",
        )

    def is_done(self) -> bool:
        path, text = self.mark()
        return (
            all((self.folder / name).exists() for name in (*FILES, path.name))
            and path.read_bytes() == text.encode()
        )

    def write(self, hits: list[Hit], seed: int) -> None:
        from jaxthread.report.page import report  # Jinja is slow to import

        folder, alignments, model = (
            self.folder,
            [hit.alignment for hit in hits],
            build_model(hits, seed=seed),
        )
        self.mark()[0].unlink(missing_ok=True)
        remove_scratch(folder)
        write_text(folder / "hits.tsv", as_table(hits))
        write_text(folder / "alignments.txt", as_text(alignments))
        write_text(folder / "alignments.fasta", as_fasta(alignments))
        model.write(folder / "model.pdb")
        model.hand_off(folder / "handoff")
        write_text(folder / "report.html", report(hits, model))
        write_text(*self.mark())
        log.info(
            "%s: best template %s, probability %.2f, model's predicted lDDT %.2f%s",
            *(folder, one_word(hits[0].name), hits[0].probability, model.confidence.mean()),
            "" if hits[0].probability >= LIKELY else f"; {NOTHING_FITS}",
        )
