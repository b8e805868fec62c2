"""Protein threading in JAX. Importing this loads neither JAX nor any weights."""

from jaxthread.alignment import Alignment
from jaxthread.api import align, align_many, search
from jaxthread.errors import InputError
from jaxthread.modelling.model import Model, build_model
from jaxthread.search.ranking import Hit

__all__ = [
    "Alignment",
    "Hit",
    "InputError",
    "Model",
    "align",
    "align_many",
    "build_model",
    "search",
]
