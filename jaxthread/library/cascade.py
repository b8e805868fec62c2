"""Search in three stages: a key for each protein, products through the CRF, the whole aligner."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxthread.aligners.decoding import Decoding
from jaxthread.aligners.encodings import Prepared
from jaxthread.aligners.loading import screen_of
from jaxthread.aligners.networks import NetworkAligner
from jaxthread.aligners.screen import ScreenAligner, window_keys
from jaxthread.features.quantised import dequantise
from jaxthread.library.indexing import in_groups, summarise
from jaxthread.library.ranking import MOST_DOMAINS, best, leaders, uncovered
from jaxthread.library.store import Entry, Library, open_library
from jaxthread.values.alignment import Alignment
from jaxthread.values.calibration import Calibration
from jaxthread.values.errors import InputError
from jaxthread.values.hit import Hit
from jaxthread.values.proteins import Protein

CANDIDATES = (1000, 3000)
"""A quarter of the templates pass to the second stage, within these bounds; or a tenth if more."""

log = logging.getLogger(__name__)


def highest(values: np.ndarray, count: int) -> Int[np.ndarray, " chosen"]:
    return np.argsort(-values, kind="stable")[:count]


class Screening:
    """The first two stages, over one library. Templates are counted as in `entries`."""

    def __init__(self, screen: ScreenAligner, library: Library, entries: list[Entry]) -> None:
        self.screen, self.library, self.weights = (
            screen,
            library,
            screen.weights.fingerprint("screen"),
        )
        stored = library.keys(self.weights)
        # Another process may have changed the library since `entries` was read.
        self.entries = [entry for entry in entries if entry.id in stored]
        keys, width = (
            [stored[entry.id] for entry in self.entries],
            screen.model.config.key_width + 1,
        )
        self.keys = dequantise(np.frombuffer(b"".join(keys), np.int8).reshape(-1, width))
        self.starts = np.cumsum([0, *map(len, keys[:-1])]) // width

    def cosines(self, query: Prepared[Protein], region: range) -> Float[np.ndarray, " template"]:
        """The best of any window of the region with any window of the template."""
        windows = window_keys(query.keys[region])
        return np.maximum.reduceat((self.keys @ windows.T).max(1), self.starts)

    def vectors(self, index: int) -> np.ndarray:
        return self.library.vectors(self.entries[index], self.weights)

    def log_odds(
        self, query: Prepared[Protein], region: range, chosen: Iterable[int]
    ) -> np.ndarray:
        templates = [self.vectors(i) for i in chosen]
        slope, offset = self.screen.calibration.same_fold
        return slope * self.screen.relatedness(query.encoding.vectors[region], templates) + offset

    def candidates(self, query: Prepared[Protein], region: range, count: int) -> dict[int, float]:
        """The second stage's log-odds for the first stage's best, from the highest down."""
        chosen = highest(self.cosines(query, region), count)
        scores = self.log_odds(query, region, chosen)
        return {int(chosen[i]): float(scores[i]) for i in highest(scores, count)}

    def align(self, query: Prepared[Protein], scores: dict[int, float]) -> Iterator[Alignment]:
        for group in in_groups(scores):
            templates = [
                self.screen.prepared(self.library.template(self.entries[i]), self.vectors(i))
                for i in group
            ]
            alignments = self.screen.align([(query, template) for template in templates])
            yield from (replace(a, score=scores[i]) for i, a in zip(group, alignments, strict=True))


class Ranking(NamedTuple):
    query: Prepared[Protein]
    screened: dict[int, float]
    full: dict[int, Alignment]

    def standing(self) -> dict[int, float]:
        """Each template's log-odds from the last stage that it reached, from the highest down."""
        scores = self.screened | {i: alignment.score for i, alignment in self.full.items()}
        return dict(sorted(scores.items(), key=lambda item: (-item[1], item[0])))


class Search:
    """Any number of queries against one library, which is loaded once."""

    def __init__(
        self, aligner: NetworkAligner, library: Library, shortlist: int, screening: Screening | None
    ) -> None:
        """With no `screening`, every template gets the whole aligner."""
        self.aligner, self.library, self.shortlist, self.screening = (
            aligner,
            library,
            shortlist,
            screening,
        )
        self.entries = screening.entries if screening else library.entries()
        quarter = int(np.clip(len(self.entries) // 4, *CANDIDATES))
        self.candidates = max(quarter, len(self.entries) // 10, 4 * shortlist)
        self.joint: Calibration | None = None
        """What scores the shortlist from both stages, if the weights have that for this aligner."""
        if screening and screening.screen.calibration.joint and aligner.METHOD == "ndthreader":
            self.joint = screening.screen.calibration

    def align(
        self, query: Prepared[Protein], screened: Mapping[int, float]
    ) -> dict[int, Alignment]:
        """The templates that have these log-odds from the screen."""
        found, how = {}, Decoding()
        for group in in_groups(screened):
            templates = [self.library.template(self.entries[i]) for i in group]
            encoded = self.aligner.encode_templates(templates, self.library.encodings)
            pairs = [(query, template) for template in encoded]
            for i, template, outputs in zip(
                group, templates, self.aligner.predict(pairs), strict=True
            ):
                found[i] = self.aligner.calibrated(query.protein, template, outputs, how)
                if self.joint:
                    found[i] = replace(
                        found[i], score=self.joint.joint_log_odds(screened[i], outputs)
                    )
        return found

    def evalue(self, score: float, by: NetworkAligner) -> float:
        return len(self.entries) * (self.joint or by.calibration).false_share(score)

    def hit(self, alignment: Alignment, by: NetworkAligner) -> Hit:
        estimates = alignment.probability, alignment.expected_tm
        return Hit(
            alignment.template.name,
            *estimates,
            alignment,
            self.evalue(alignment.score, by),
            "full" if by is self.aligner else "screen",
        )

    def rank(self, protein: Protein, top: int = 0) -> Ranking:
        """Scores for at least the `top` best (0 for all)."""
        (query,) = self.aligner.encode_queries([protein])
        if (screening := self.screening) is None:
            return Ranking(query, {}, self.align(query, dict.fromkeys(range(len(self.entries)), 0)))
        (sketched,), whole = screening.screen.encode_queries([protein]), range(len(protein))
        scores = screening.candidates(sketched, whole, self.candidates)
        full = self.align(query, dict(islice(scores.items(), self.shortlist)))

        # One domain's many relatives can crowd out another's, so what is left gets its own search.
        searched: list[range] = []
        while len(searched) < MOST_DOMAINS:
            leading = leaders(sorted(full.values(), key=lambda alignment: -alignment.score))
            regions = [r for r in (uncovered(leading) if leading else ()) if r not in searched]
            if not regions:
                break
            searched.append(regions[0])
            ranked = list(screening.candidates(sketched, regions[0], self.candidates // 2))
            new = [i for i in ranked[: -(-self.shortlist // 4)] if i not in full]
            # A hit's score is that of the whole query, however it was found.
            unseen = [i for i in new if i not in scores]
            known = dict(zip(unseen, screening.log_odds(sketched, whole, unseen), strict=True))
            full |= self.align(query, {i: scores[i] if i in scores else known[i] for i in new})

        if not 0 < top <= len(scores):
            wanted = highest(screening.cosines(sketched, whole), top or len(self.entries))
            later = [i for i in wanted.tolist() if i not in scores]
            scores |= zip(later, screening.log_odds(sketched, whole, later).tolist(), strict=True)
        return Ranking(sketched, scores, full)

    def report(self, ranking: Ranking, chosen: Sequence[int]) -> list[Hit]:
        """In that order. Those that are past the shortlist are aligned now, by the screen."""
        hits = {i: self.hit(ranking.full[i], self.aligner) for i in chosen if i in ranking.full}
        if rest := {i: ranking.screened[i] for i in chosen if i not in hits}:
            assert self.screening
            for i, alignment in zip(rest, self.screening.align(ranking.query, rest), strict=True):
                hits[i] = self.hit(alignment, self.screening.screen)
        return [hits[i] for i in chosen]

    def hits(self, protein: Protein, top: int = 0) -> list[Hit]:
        """The `top` best (0 for all), best first."""
        ranking = self.rank(protein, top)
        chosen = dict.fromkeys([*list(ranking.standing())[: top or None], *ranking.full])
        return best(self.report(ranking, list(chosen)), top)


@contextmanager
def searching(aligner: NetworkAligner, library: Library, shortlist: int) -> Iterator[Search]:
    """Summaries that the library lacks are made first: in a temporary copy, if it is read-only."""
    entries = library.entries()
    if not entries:
        raise InputError(f"{library.folder}: the library has no templates")
    screen = screen_of(aligner) if 0 < shortlist < len(entries) else None
    with open_library(None) as copy:
        if screen and library.unsummarised(screen.weights.fingerprint("screen")):
            if not library.is_writable():
                log.warning(
                    "%s is read-only and not encoded for these weights: doing that for this run",
                    library.folder,
                )
                library.copy_to(copy)
                library = copy
            summarise(library, screen)
        yield Search(
            aligner, library, shortlist, Screening(screen, library, entries) if screen else None
        )
