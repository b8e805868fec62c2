"""Protein threading in JAX. Importing this loads neither JAX nor any weights."""

from typing import TYPE_CHECKING, Any

from jaxthread.api import (
    align,
    align_many,
    align_repeats,
    build_model,
    pack,
    read_alignments,
    search,
    search_many,
)
from jaxthread.modelling.measures import gdt_ts, lddt, tm_score
from jaxthread.results import Alignment, Hit, Model
from jaxthread.values.errors import InputError

if TYPE_CHECKING:
    from jaxthread.threader import Threader

__all__ = [
    "Alignment",
    "Hit",
    "InputError",
    "Model",
    "Threader",
    "align",
    "align_many",
    "align_repeats",
    "build_model",
    "gdt_ts",
    "lddt",
    "pack",
    "read_alignments",
    "search",
    "search_many",
    "tm_score",
]


def __getattr__(name: str) -> Any:
    """`Threader` brings in JAX, so it is imported when it is first used."""
    if name != "Threader":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from jaxthread.threader import Threader

    return Threader
