"""Every address from which jaxthread fetches structures."""

import os
from typing import NamedTuple

FOLDSEEK = "https://foldseek.steineggerlab.workers.dev"
CATH = "https://download.cathdb.info/cath/releases/latest-release/non-redundant-data-sets"


class Public(NamedTuple):
    """A collection. Its sizes are rough, and in gigabytes."""

    url: str
    contents: str
    download: float
    installed: float
    licence: str


COLLECTIONS = {
    "pdb": Public(f"{FOLDSEEK}/pdb100.tar.gz", "the PDB's different chains", 2.3, 8, "CC0"),
    "scope40": Public(
        "https://scop.berkeley.edu/downloads/pdbstyle/pdbstyle-sel-gs-bib-40-2.08.tgz",
        *("SCOPe 2.08's domains, at 40%", 1, 0.6, "CC0 coordinates; cite SCOPe"),
    ),
    "cath40": Public(
        f"{CATH}/cath-dataset-nonredundant-S40.pdb.tgz",
        *("CATH's domains, at 40%", 0.7, 1.2, "CC BY 4.0"),
    ),
    "swissprot": Public(
        f"{FOLDSEEK}/afdb_swissprot.tar.gz",
        *("AlphaFold's models of Swiss-Prot", 1.5, 16, "CC BY 4.0"),
    ),
}
ENTRIES = {
    "pdb": "https://files.rcsb.org/download/{}.cif.gz",
    # The files' names change with each release, and this gives the present ones.
    "afdb": "https://alphafold.ebi.ac.uk/api/prediction/{}",
}


def mirrored(url: str) -> str:
    """With `JAXTHREAD_MIRROR` set, `https://HOST/PATH` is `MIRROR/HOST/PATH`."""
    mirror = os.environ.get("JAXTHREAD_MIRROR", "").rstrip("/")
    if not mirror or url.startswith(f"{mirror}/"):
        return url
    return f"{mirror}/{url.partition('://')[2]}"
