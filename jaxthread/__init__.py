"""Protein threading in JAX. Importing this loads neither JAX nor any weights."""

from jaxthread.api import align, align_many, align_repeats, build_model, search, search_many
from jaxthread.modelling.measures import gdt_ts, lddt, tm_score
from jaxthread.results import Alignment, Hit, Model
from jaxthread.values.errors import InputError

__all__ = [
    "Alignment",
    "Hit",
    "InputError",
    "Model",
    "align",
    "align_many",
    "align_repeats",
    "build_model",
    "gdt_ts",
    "lddt",
    "search",
    "search_many",
    "tm_score",
]
