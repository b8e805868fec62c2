"""Single entries of the PDB and of AlphaFold DB, fetched once. Only their ids are sent."""

import json
import logging
from pathlib import Path
from tempfile import TemporaryDirectory

from jaxthread.io.addresses import ENTRIES, mirrored
from jaxthread.io.identifiers import Reference
from jaxthread.io.locations import entries_folder
from jaxthread.io.structure import read_chains
from jaxthread.io.text import read_bytes, write_bytes
from jaxthread.values.errors import InputError

TRIES = 3

log = logging.getLogger(__name__)


def fetched(url: str, path: Path) -> Path:
    from jaxthread.io.transfer import Transfer  # requests is slow to import

    Transfer(mirrored(url), path).run(TRIES)
    return path


def model_url(listing: Path, accession: str) -> str:
    """The list has the protein's isoforms too."""
    try:
        models = json.loads(read_bytes(listing))
        own = (one for one in models if one.get("uniprotAccession", accession) == accession)
        return str(next(own)["cifUrl"])
    except (ValueError, TypeError, KeyError, AttributeError, StopIteration) as error:
        raise InputError("AlphaFold DB's answer names no model of it") from error


def cached_path(reference: Reference) -> Path:
    return entries_folder() / reference.archive / f"{reference.entry.upper()}.cif.gz"


def entry_file(reference: Reference) -> Path:
    """Nothing is kept that cannot be read, such as a proxy's page."""
    if (path := cached_path(reference)).is_file():
        return path
    with TemporaryDirectory() as folder:
        file = fetched(ENTRIES[reference.archive].format(reference.entry), Path(folder, "a.cif"))
        if reference.archive == "afdb":
            file = fetched(model_url(file, reference.entry), Path(folder, "b.cif"))
        try:
            read_chains(file)
        except InputError as error:
            raise InputError(str(error).replace(str(file), "what the server sent")) from error
        write_bytes(path, read_bytes(file))
    log.info("fetched %s:%s", *reference[:2])
    return path
