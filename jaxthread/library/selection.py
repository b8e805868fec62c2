"""Leaving templates out of a search, and folding near copies under their best member."""

import fnmatch
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from jaxthread.io.identifiers import entry_of, parse_reference, reference_of
from jaxthread.library.store import Entry, in_groups
from jaxthread.values.errors import InputError

WORD = 5
SHARED_WORDS = 0.55
"""Two sequences of 90% identity share about 59% of their words."""
LIKE_LENGTH = 0.8
CHANCE_WORDS = 10
"""Fewer words in common with the query say nothing."""
FURTHER_GROUPS = 32
"""A ranking is read on for so many, since copies score alike but not the same."""

log = logging.getLogger(__name__)


def matcher(pattern: str) -> Callable[[str], bool]:
    """A name, with wildcards or without its chain, or a public entry under any of its names."""
    spelled = re.compile(rf"{fnmatch.translate(pattern)}|{re.escape(pattern)}(\Z|_[^_]+\Z)", re.I)
    public = parse_reference(pattern) or reference_of(pattern) or parse_reference(f"afdb:{pattern}")

    def matches(name: str) -> bool:
        if not public or public.entry.lower() not in name.lower() or not (own := entry_of(name)):
            return bool(spelled.match(name))
        chains = {chain.upper() for chain in (own.chain, public.chain) if chain}
        return own.entry == public.entry and len(chains) < 2

    return matches


@dataclass(frozen=True)
class Selection:
    exclude: str | Sequence[str] = ()
    """Names, which commas may also part."""
    max_identity: float = 1.0
    keep_copies: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.max_identity <= 1:
            raise InputError(
                f"the highest identity is a share, such as 0.3 for 30%, not {self.max_identity:g}"
            )

    def among(self, entries: list[Entry]) -> list[Entry]:
        given = [self.exclude] if isinstance(self.exclude, str) else self.exclude
        dropped: set[Entry] = set()
        for pattern in filter(None, (part.strip() for text in given for part in text.split(","))):
            matches = matcher(pattern)
            if not (named := [entry for entry in entries if matches(entry.name)]):
                log.warning("there is no template named %r to leave out", pattern)
            dropped.update(named)
        if dropped and len(dropped) == len(entries):
            raise InputError("every template is left out by its name")
        return [entry for entry in entries if entry not in dropped] if dropped else entries


def words_of(sequence: str) -> set[str]:
    known = sequence.split("X")
    return {run[i : i + WORD] for run in known for i in range(len(run) - WORD + 1)}


class Sieve:
    """What one query keeps of a ranking. Templates are known by their places in the library."""

    def __init__(
        self,
        query: str,
        selection: Selection,
        sequence: Callable[[int], str],
        measure: Callable[[list[int]], Iterable[float]],
    ) -> None:
        """`measure` gives the identities of templates that `identities` does not have yet."""
        self.query, self.selection = words_of(query), selection
        self.sequence, self.measure = cache(sequence), measure
        self.identities: dict[int, float] = {}

    def admitted(self, ranked: Iterable[int]) -> Iterator[int]:
        if (most := self.selection.max_identity) == 1:
            yield from ranked
            return
        for group in in_groups(ranked):
            if new := [i for i in group if i not in self.identities]:
                self.identities |= zip(new, self.measure(new), strict=True)
            yield from (i for i in group if self.identities[i] <= most)

    def groups(self, ranked: Iterable[int], count: int) -> dict[int, list[int]]:
        """The first `count` templates that differ, each with its near copies further down."""
        groups: dict[int, list[int]] = {}
        holders: dict[str, list[int]] = defaultdict(list)
        for i in self.admitted(ranked):
            if len(groups) == count + FURTHER_GROUPS:
                break
            words = set() if self.selection.keep_copies else words_of(self.sequence(i))
            shared = Counter(first for word in words for first in holders.get(word, ()))
            for first, common in shared.most_common():
                shorter, longer = sorted(len(self.sequence(one)) for one in (i, first))
                if common >= SHARED_WORDS * len(words) and shorter >= LIKE_LENGTH * longer:
                    groups[first].append(i)
                    break
            else:
                groups[i] = []
                for word in words:
                    holders[word].append(i)
        return dict(list(groups.items())[:count])

    def shortlist(self, ranked: Iterable[int], count: int) -> list[int]:
        """One of each group: the first, unless another's sequence is nearer the query's."""

        def nearness(i: int) -> int:
            return max(CHANCE_WORDS, len(self.query & words_of(self.sequence(i))))

        groups = self.groups(ranked, count).items()
        return [max([first, *copies], key=nearness) for first, copies in groups]
