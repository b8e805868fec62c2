"""Each measure's colours. The predicted lDDT has AlphaFold's, which most readers know."""

from collections.abc import Sequence
from typing import NamedTuple


class Band(NamedTuple):
    least: float
    colour: str
    ink: str
    """For text on that colour."""


LDDT = (
    Band(0.9, "#0053d6", "#ffffff"),
    Band(0.7, "#65cbf3", "#000000"),
    Band(0.5, "#ffdb13", "#000000"),
    Band(0.0, "#ff7d45", "#000000"),
)
PAIRS = (
    Band(0.8, "#5b3a9b", "#ffffff"),
    Band(0.5, "#a996d6", "#000000"),
    Band(0.0, "#d3c7ec", "#000000"),
)
"""An aligned pair's confidence."""
DOMAINS = ("#44aa99", "#dcc08c", "#8296b0", "#b5dfd5", "#999933", "#c9b6b0")
"""Neighbours differ in lightness, for colour-blind readers. All bear their number in black."""


def band(value: float, bands: Sequence[Band]) -> int:
    return sum(value < one.least for one in bands)
