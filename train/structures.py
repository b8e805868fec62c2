"""Reading a folder of structures that are named by their ids."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from jaxthread.io.structure import read_template, structure_files
from jaxthread.io.text import without_gz
from jaxthread.values.errors import InputError
from jaxthread.values.proteins import Template

SHORTEST = 5

log = logging.getLogger(__name__)


def read_named(folder: Path, names: Iterable[str] | None) -> dict[str, Template]:
    """With no `names`, every file. One that cannot be used is named and skipped."""
    files = {without_gz(path).stem: path for path in structure_files(folder)}
    found = {}
    for name in files if names is None else names:
        try:
            if name not in files:
                raise InputError(f"{name}: no structure file has that name")
            protein = replace(read_template(files[name]), name=name)
            if len(protein) < SHORTEST:
                raise InputError(f"{files[name]}: too short for TM-align")
            found[name] = protein
        except InputError as error:
            log.warning("skipped %s", error)
    return found
