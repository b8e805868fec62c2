"""Search in stages: keys, outlines, products through the CRF, the whole aligner."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from threadpoolctl import threadpool_limits

from jaxthread.aligners.decoding import Decoding
from jaxthread.aligners.domains import contacts_of, split
from jaxthread.aligners.encodings import Prepared
from jaxthread.aligners.loading import ndthreader_of, screen_of
from jaxthread.aligners.networks import NetworkAligner
from jaxthread.aligners.permutants import pieces
from jaxthread.aligners.screen import ScreenAligner, window_keys
from jaxthread.features.quantised import dequantise
from jaxthread.library.indexing import summarise
from jaxthread.library.outlines import local_scores, probe_of, surprise
from jaxthread.library.ranking import MOST_DOMAINS, best, distinct, leaders, uncovered
from jaxthread.library.selection import Selection, Sieve
from jaxthread.library.store import Entry, Library, in_groups, open_library
from jaxthread.runtime.devices import spread
from jaxthread.values.alignment import Alignment
from jaxthread.values.calibration import Calibration
from jaxthread.values.errors import InputError
from jaxthread.values.hit import Hit
from jaxthread.values.parts import Residues, in_whole, part_of
from jaxthread.values.proteins import Protein

CANDIDATES = (1000, 3000)
"""A quarter of the templates reach the CRF, within these bounds."""
FEWEST_OUTLINED = 20_000
"""The keys pass on a third of the templates, or so many."""
OUTLINED_AT_ONCE = 128
PROBES = 2
KEYS_AT_ONCE = 4096
DOMAIN_SHARE = 0.5
"""Of the candidates and the shortlist, for each domain's own search."""
LEAST_TRIMMED = 20

log = logging.getLogger(__name__)


def highest(values: np.ndarray, count: int) -> Int[np.ndarray, " chosen"]:
    return np.argsort(-values, kind="stable")[:count]


def capped(log_odds: float, ceiling: float) -> float:
    """Below the ceiling, and in the same order. The screen ranks well, but some shuffled queries
    fool it, so no hit is surer than the aligner alone is of its best."""
    return float(-np.logaddexp(-log_odds, -ceiling))


class Screening:
    """The stages before the whole aligner. Templates are counted as in `entries`."""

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
        self.keys = np.frombuffer(b"".join(keys), np.int8).reshape(-1, width)
        self.starts = np.cumsum([0, *map(len, keys[:-1])]) // width
        self.lengths = np.array([entry.length for entry in self.entries])

    def cosines(self, query: Prepared[Protein], region: range) -> Float[np.ndarray, " template"]:
        """The best of any window of the region with any window of the template."""
        return self.likeness(window_keys(query.keys[region]))

    def likeness(self, keys: Float[np.ndarray, "key width"]) -> Float[np.ndarray, " template"]:
        blocks = np.split(self.keys, range(KEYS_AT_ONCE, len(self.keys), KEYS_AT_ONCE))
        cosines = [(keys @ dequantise(block).T).max(0) for block in blocks]
        return np.maximum.reduceat(np.concatenate(cosines), self.starts)

    def vectors(self, index: int) -> np.ndarray:
        return self.library.vectors(self.entries[index], self.weights)

    def log_odds(
        self, query: Prepared[Protein], region: range, chosen: Iterable[int]
    ) -> np.ndarray:
        templates = [self.vectors(i) for i in chosen]
        slope, offset = self.screen.calibration.same_fold
        return slope * self.screen.relatedness(query.encoding.vectors[region], templates) + offset

    def outlines(self, chosen: np.ndarray) -> list[bytes]:
        return self.library.outlines([self.entries[i] for i in chosen.tolist()], self.weights)

    def promise(self, query: Prepared[Protein], region: range) -> Float[np.ndarray, " template"]:
        """By the keys and, for the templates whose keys are best, by the outlines. 0 is usual."""
        cosines = self.cosines(query, region)
        chosen = highest(cosines, max(FEWEST_OUTLINED, len(cosines) // 3))
        chosen = chosen[np.argsort(self.lengths[chosen], kind="stable")]
        sample = self.outlines(chosen[:: -(-len(chosen) // OUTLINED_AT_ONCE)])
        score = partial(local_scores, probe_of(query.encoding.vectors[region], sample))
        blocks = np.split(chosen, range(OUTLINED_AT_ONCE, len(chosen), OUTLINED_AT_ONCE))
        scores = np.concatenate(list(spread(score, map(self.outlines, blocks))))
        promise = 0.3 * surprise(cosines, self.lengths)
        promise[chosen] += surprise(scores, self.lengths[chosen])
        return promise

    # BLAS's own threads would spin beside ours, and make these small products far dearer.
    @threadpool_limits.wrap(limits=1, user_api="blas")
    def candidates(self, query: Prepared[Protein], region: range, count: int) -> dict[int, float]:
        """The CRF's log-odds for `count` templates, from the highest down."""
        if count >= len(self.entries):
            chosen = np.arange(len(self.entries))
            scores = self.log_odds(query, region, chosen)
        else:
            promise = self.promise(query, region)
            first = highest(promise, count - count // 3)
            scores = self.log_odds(query, region, first)
            # Two structures' keys say far more of each other than a sequence's says of either.
            probes = dequantise(self.keys[self.starts[first[highest(scores, PROBES)]]])
            promise += 2 * surprise(self.likeness(probes.mean(0, keepdims=True)), self.lengths)
            promise[first] = -np.inf
            chosen = np.concatenate([first, more := highest(promise, count // 3)])
            scores = np.concatenate([scores, self.log_odds(query, region, more)])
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
    sieve: Sieve
    ceiling: float = np.inf
    """What `full` is `capped` by already, and `screened` is not."""

    def standing(self) -> dict[int, float]:
        """Each template's log-odds from the last stage that it reached, from the highest down."""
        scores = {i: capped(score, self.ceiling) for i, score in self.screened.items()}
        scores |= {i: alignment.score for i, alignment in self.full.items()}
        return dict(sorted(scores.items(), key=lambda item: (-item[1], item[0])))


class Search:
    """Any number of queries against one library, which is loaded once."""

    def __init__(
        self,
        aligner: NetworkAligner,
        library: Library,
        entries: list[Entry],
        shortlist: int,
        screening: Screening | None,
        selection: Selection,
    ) -> None:
        """With no `screening`, every template gets the whole aligner."""
        self.aligner, self.library, self.selection = aligner, library, selection
        self.shortlist, self.screening = shortlist, screening
        self.entries = screening.entries if screening else entries
        quarter = int(np.clip(len(self.entries) // 4, *CANDIDATES))
        self.candidates = max(quarter, 4 * shortlist)
        self.joint: Calibration | None = None
        """What scores the shortlist from both stages, if the weights have that for this aligner."""
        if screening and screening.screen.calibration.joint and aligner.METHOD == "ndthreader":
            self.joint = screening.screen.calibration

    def align(
        self, query: Prepared[Protein], screened: Mapping[int, float]
    ) -> dict[int, tuple[Alignment, float]]:
        """The templates that have these log-odds from the screen, each with its joint score."""
        found, how = {}, Decoding()
        for group in in_groups(screened):
            templates = [self.library.template(self.entries[i]) for i in group]
            encoded = self.aligner.encode_templates(templates, self.library.encodings)
            pairs = [(query, template) for template in encoded]
            for i, template, outputs in zip(
                group, templates, self.aligner.predict(pairs), strict=True
            ):
                one = self.aligner.calibrated(query.protein, template, outputs, how)
                joint = self.joint.joint_log_odds(screened[i], outputs) if self.joint else one.score
                found[i] = one, joint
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

    def sieve(self, query: Prepared[Protein], top: int) -> Sieve:
        """Whoever asks for all the templates gets the copies too."""

        def identities(chosen: list[int]) -> list[float]:
            assert self.screening
            return [a.identity for a in self.screening.align(query, dict.fromkeys(chosen, 0))]

        return Sieve(
            query.protein.sequence,
            self.selection if top else replace(self.selection, keep_copies=True),
            lambda i: self.library.sequence(self.entries[i]),
            identities,
        )

    def admit(
        self, query: Prepared[Protein], screened: Mapping[int, float], sieve: Sieve
    ) -> tuple[dict[int, Alignment], float]:
        """`align`, less the templates that turn out too like the query; and the scores' ceiling."""
        found = self.align(query, screened)
        sieve.identities |= {i: alignment.identity for i, (alignment, _) in found.items()}
        kept = {i: found[i] for i in sieve.admitted(found)}
        ceiling = max(one.score for one, _ in kept.values()) if self.joint and kept else np.inf
        return {i: replace(a, score=capped(s, ceiling)) for i, (a, s) in kept.items()}, ceiling

    def rank(self, protein: Protein, top: int = 0, share: float = 1) -> Ranking:
        """Scores for at least the `top` best (0 for all), for that `share` of the usual work."""
        (query,) = self.aligner.encode_queries([protein])
        if (screening := self.screening) is None:
            sieve, every = self.sieve(query, top), dict.fromkeys(range(len(self.entries)), 0)
            return Ranking(query, {}, self.admit(query, every, sieve)[0], sieve)
        (sketched,), whole = screening.screen.encode_queries([protein]), range(len(protein))
        scores = screening.candidates(sketched, whole, ceil(share * self.candidates))
        sieve = self.sieve(sketched, top)
        shortlist = sieve.shortlist(scores, ceil(share * self.shortlist))
        full, ceiling = self.admit(query, {i: scores[i] for i in shortlist}, sieve)
        if not 0 < top <= len(scores):
            wanted = highest(screening.cosines(sketched, whole), top or len(self.entries))
            later = [i for i in wanted.tolist() if i not in scores]
            scores |= zip(later, screening.log_odds(sketched, whole, later).tolist(), strict=True)
        return Ranking(sketched, scores, full, sieve, ceiling)

    def widened(self, ranking: Ranking) -> Ranking:
        """One lobe's many relatives can crowd out another's, so what is left is searched again."""
        if (screening := self.screening) is None:
            return ranking
        sketched, scores, full, sieve, _ = ranking._replace(full=dict(ranking.full))
        (query,), whole = (
            self.aligner.encode_queries([sketched.protein]),
            range(len(sketched.protein)),
        )
        searched: list[range] = []
        while len(searched) < MOST_DOMAINS:
            leading = leaders(sorted(full.values(), key=lambda alignment: -alignment.score))
            regions = [r for r in (uncovered(leading) if leading else ()) if r not in searched]
            if not regions:
                break
            searched.append(regions[0])
            ranked = list(screening.candidates(sketched, regions[0], self.candidates // 2))
            new = [i for i in sieve.shortlist(ranked, -(-self.shortlist // 4)) if i not in full]
            # A hit's score is that of the whole query, however it was found.
            unseen = [i for i in new if i not in scores]
            known = dict(zip(unseen, screening.log_odds(sketched, whole, unseen), strict=True))
            screened = {i: scores[i] if i in scores else known[i] for i in new}
            full |= self.admit(query, screened, sieve)[0]
        return ranking._replace(full=full)

    def by_domain(
        self, ranking: Ranking
    ) -> tuple[tuple[Residues, ...], dict[int, list[Alignment]]]:
        """The query's domains, and each template's alignments, best first.

        Each domain is searched as a query of its own, unless it is nearly the whole.
        """
        protein = ranking.query.protein
        found = {i: [alignment] for i, alignment in ranking.full.items()}
        order = sorted(found, key=lambda i: -found[i][0].score)
        for i in order[:1]:
            found[i] = pieces(self.aligner, found[i][0])
        if "ndthreader" not in self.aligner.weights.networks:
            return (np.arange(len(protein)),), found
        ranked = [alignment for i in order for alignment in found[i]]
        leading = leaders(ranked) or ranked[:1]
        domains = split(contacts_of(ndthreader_of(self.aligner), protein, leading))
        if not domains or len(protein) - len(domains[0]) < LEAST_TRIMMED:
            wider = self.widened(ranking).full
            return domains, {i: [alignment] for i, alignment in wider.items()} | found
        for residues in domains[:MOST_DOMAINS]:
            alone = self.widened(self.rank(part_of(protein, residues), 1, DOMAIN_SHARE))
            for i in alone.full:
                found.setdefault(i, []).append(in_whole(alone.full[i], protein, residues))
            known = ranking.sieve.identities
            known |= {i: max(new, known.get(i, 0)) for i, new in alone.sieve.identities.items()}
        return domains, {i: distinct(some, domains) for i, some in found.items()}

    def report(self, ranking: Ranking, chosen: Sequence[int]) -> list[Hit]:
        """In that order. Those that are past the shortlist are aligned now, by the screen."""
        hits = {i: self.hit(ranking.full[i], self.aligner) for i in chosen if i in ranking.full}
        if rest := {
            i: capped(ranking.screened[i], ranking.ceiling) for i in chosen if i not in hits
        }:
            assert self.screening
            for i, alignment in zip(rest, self.screening.align(ranking.query, rest), strict=True):
                hits[i] = self.hit(alignment, self.screening.screen)
        return [hits[i] for i in chosen]

    def hits(self, protein: Protein, top: int = 0) -> list[Hit]:
        """The `top` best (0 for all), best first."""
        domains, found = self.by_domain(ranking := self.rank(protein, top))
        ranking = ranking._replace(full={i: some[0] for i, some in found.items()})
        # A group is led by the member that had the whole aligner, if one did.
        order = sorted(standing := ranking.standing(), key=lambda i: i not in ranking.full)
        groups = ranking.sieve.groups(order, len(ranking.full) + (top or len(order)))
        firsts = [i for i in standing if i in groups][: top or None]
        chosen = list(dict.fromkeys([*firsts, *(i for i in ranking.full if i in groups)]))
        hits = (
            replace(
                hit,
                alignment=replace(hit.alignment, domains=domains),
                copies=tuple(self.entries[copy].name for copy in groups[i]),
            )
            for i, first in zip(chosen, self.report(ranking, chosen), strict=True)
            for hit in (first, *(self.hit(a, self.aligner) for a in found.get(i, [])[1:]))
        )
        return best(hits, top)


@contextmanager
def searching(
    aligner: NetworkAligner, library: Library, shortlist: int, selection: Selection | None = None
) -> Iterator[Search]:
    """Summaries that the library lacks are made first: in a temporary copy, if it is read-only."""
    selection = selection or Selection()
    entries = selection.among(library.entries())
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
        screening = Screening(screen, library, entries) if screen else None
        yield Search(aligner, library, entries, shortlist, screening, selection)
