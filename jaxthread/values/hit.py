"""A template that a search has found."""

from dataclasses import dataclass
from typing import Literal

from jaxthread.values.alignment import Alignment
from jaxthread.values.parts import covered_domains


@dataclass(frozen=True)
class Hit:
    name: str
    probability: float
    """That the template shares the query's fold."""
    expected_tm: float
    alignment: Alignment
    evalue: float
    """How many templates of other folds a library of this size would score as high."""
    stage: Literal["full", "screen"] = "full"
    """Hits past the shortlist have only the screen's rougher alignment and estimates."""
    copies: tuple[str, ...] = ()
    """The names of its near copies, which were folded under it."""

    @property
    def domains(self) -> tuple[int, ...]:
        """Those that it is a template for, as indices into its model's `domains`."""
        return covered_domains(self.alignment, self.alignment.domains or ())

    @property
    def description(self) -> str:
        return self.alignment.template.description
