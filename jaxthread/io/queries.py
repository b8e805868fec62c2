"""The proteins in a text of any format."""

import logging

from jaxthread.io.bare import bare_sequence
from jaxthread.io.fasta import OnError, fasta_records, refuse_nucleotides, refuse_title, to_protein
from jaxthread.io.msa import from_rows, looks_aligned, sequence_rows
from jaxthread.io.profiles import parse_profile
from jaxthread.io.records import SEQUENCE_FORMATS, read_by_opening
from jaxthread.values.errors import InputError
from jaxthread.values.proteins import Protein

log = logging.getLogger(__name__)


def parse_queries(
    text: str, suffix: str, default_name: str, on_error: OnError, protein: bool
) -> list[Protein]:
    """The one protein of an MSA or a profile, or else the usable records.

    `on_error` hears of each of the others. With `protein`, none is taken for DNA.
    """
    if (master := parse_profile(text, suffix, default_name)) is None:
        records = (
            read_by_opening(text, SEQUENCE_FORMATS)
            or fasta_records(text, default_name)
            or [(default_name, bare_sequence(text))]
        )
        if looks_aligned(records):
            master = from_rows(sequence_rows(records))
            log.info("the sequences are aligned, so they are read as an MSA of %s", master.name)
    if master is not None:
        if not protein:
            refuse_nucleotides(master.name, master.sequence)
        return [master]
    proteins: dict[str, Protein] = {}
    for name, body in records:
        try:
            if name in proteins:
                raise InputError(f"two records are named {name}; give each its own id")
            if not protein:
                refuse_nucleotides(name, body)
            refuse_title(name, body)
            proteins[name] = to_protein(name, body)
        except InputError as error:
            on_error(error)
    return list(proteins.values())
