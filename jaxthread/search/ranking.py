"""Ranking templates by aligning the query to every one of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from jaxthread.aligners import Aligner
from jaxthread.alignment import Alignment
from jaxthread.proteins import Protein, Template


@dataclass(frozen=True)
class Hit:
    name: str
    probability: float
    """That the template shares the query's fold."""
    expected_tm: float
    alignment: Alignment


def rank(
    aligner: Aligner, queries: Sequence[Protein], templates: Sequence[Template], top: int = 0
) -> Iterator[list[Hit]]:
    """For each query in turn, its `top` hits (0 for all), best first."""
    library = aligner.encode_templates(templates)
    for query in queries:
        (encoded,) = aligner.encode_queries([query])
        alignments = aligner.align([(encoded, template) for template in library])
        alignments.sort(key=lambda alignment: -alignment.score)
        yield [
            Hit(a.template.name, a.probability, a.expected_tm, a) for a in alignments[: top or None]
        ]
