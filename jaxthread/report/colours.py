"""Confidence in four colours: AlphaFold's, which most readers know."""

from typing import NamedTuple


class Band(NamedTuple):
    least: float
    colour: str
    ink: str
    """For text on that colour."""


BANDS = (
    Band(0.9, "#0053d6", "#ffffff"),
    Band(0.7, "#65cbf3", "#000000"),
    Band(0.5, "#ffdb13", "#000000"),
    Band(0.0, "#ff7d45", "#000000"),
)


def band(confidence: float) -> int:
    return sum(confidence < one.least for one in BANDS)
