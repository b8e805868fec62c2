"""The public entry that a template's name stands for, as the collections spell it."""

import re
from typing import NamedTuple

CODE = r"[1-9][a-z0-9]{3}"
PDB_ID = rf"pdb_[a-z0-9]{{8}}|{CODE}"
ACCESSION = r"[OPQ]\d[A-Z0-9]{3}\d|[A-NR-Z]\d(?:[A-Z][A-Z0-9]{2}\d){1,2}"
"""UniProt's."""
PACKING = r"(?:\.(?:cif|pdb\d*|ent))?(?:\.gz)?"
CHAIN_OF_ENTRY = re.compile(
    rf"(?:pdb)?({PDB_ID})(?:-assembly\d+)?{PACKING}(?:_MODEL_\d+)?(?:_([a-z0-9]+)(?:-\d+)*)?",
    re.I | re.A,
)
DOMAIN = re.compile(rf"[dg]({CODE})[a-z0-9.][a-z0-9_]|({CODE})[a-z0-9]\d\d", re.I | re.A)
"""SCOP's, or CATH's."""
PREDICTION = re.compile(rf"AF-({ACCESSION})-F1-model_v\d+{PACKING}(?:_A)?", re.I | re.A)
REFERENCE = re.compile(
    rf"pdb:({PDB_ID})(?:[_:.]([a-z0-9]+))?|afdb:((?:{ACCESSION})(?:-\d+)?)", re.I | re.A
)


class Reference(NamedTuple):
    archive: str
    """`pdb` or `afdb`."""
    entry: str
    chain: str | None = None

    def __str__(self) -> str:
        return f"{self.archive}:{self.entry}" + (f"_{self.chain}" if self.chain else "")


def short_id(entry: str) -> str:
    """In lower case, and of four characters where the twelve only pad them."""
    return entry.lower().removeprefix("pdb_0000")


def parse_reference(text: str) -> Reference | None:
    """From `pdb:5MDH_A`, `pdb:pdb_00005mdh` or `afdb:P00750`."""
    if not (found := REFERENCE.fullmatch(text.strip())):
        return None
    if found[1]:
        return Reference("pdb", short_id(found[1]), found[2])
    return Reference("afdb", found[3].upper())


def reference_of(name: str) -> Reference | None:
    """For the name of a whole chain, such as `5mdh-assembly1_A` or `AF-P00750-F1-model_v4`."""
    if found := CHAIN_OF_ENTRY.fullmatch(name):
        return Reference("pdb", short_id(found[1]), found[2])
    if found := PREDICTION.fullmatch(name):
        return Reference("afdb", found[1].upper())
    return None


def entry_of(name: str) -> Reference | None:
    """`reference_of`, or else the entry that a domain was cut from."""
    if found := DOMAIN.fullmatch(name):
        return Reference("pdb", short_id(found[1] or found[2]))
    return reference_of(name)
