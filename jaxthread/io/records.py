"""The sequence and alignment formats that Biopython reads, each known by how it begins."""

import io
import re
import warnings
from collections.abc import Callable
from contextlib import suppress

from jaxthread.io.fasta import Records
from jaxthread.values.errors import InputError

Reader = Callable[[str], Records]
PIR_OPENING = r"([A-Z];.*\s+)*>(?i:P1|F1|DL|DC|RL|RC|N1|N3|XX);"


def tidy(text: str) -> str:
    """Without the odd spaces and the double spacing that Biopython's parsers stumble on."""
    lines = [line.rstrip() for line in text.strip().split("\n")]
    is_double = len(lines) > 3 and not any(lines[1::2])
    return "".join(f"{line}\n" for line in (lines[::2] if is_double else lines))


def flat(text: str) -> str:
    """A database record, in ASCII, whose keys are padded to their full width."""
    lines = text.encode("ascii", "replace").decode().splitlines()
    return "".join(f"{line:<12}\n" for line in lines if line)


def parsed(text: str, title: str, style: str) -> Records:
    from Bio import SeqIO

    # Biopython's parsers meet a damaged file with any kind of error, failed assertions too, and
    # only warn of a record that is cut short.
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.filterwarnings("error", "Expected sequence length")
            found = [(r.id, str(r.seq)) for r in SeqIO.parse(io.StringIO(text), style)]
    except Exception as error:
        cause = " ".join(str(error).split())[:80] or "it is cut short or damaged"
        raise InputError(f"not a whole {title} file ({cause})") from error
    if not found:
        raise InputError(f"not a whole {title} file (it holds no sequence)")
    return found


def genbank(text: str) -> Records:
    return parsed(flat(text), "GenBank", "genbank")


def embl(text: str) -> Records:
    return parsed(flat(text), "EMBL", "embl")


def uniprot(text: str) -> Records:
    """Biopython demands an accession, a mass and a checksum, which an excerpt may lack."""
    entries = []
    for entry in re.split(r"^(?=ID   )", flat(text), flags=re.MULTILINE)[1:]:
        accession = re.search(r"^AC   .*", entry, re.MULTILINE)
        lines = [
            entry.partition("\n")[0],
            accession[0] if accession else f"AC   {entry.split()[1]};",
            "SQ   SEQUENCE   0 AA;  0 MW;  0 CRC64;",
            entry.partition("\nSQ   ")[2].partition("\n")[2].strip("\n"),
        ]
        entries.append("\n".join(lines) + "\n")
    return parsed("".join(entries), "UniProt", "swiss")


def pir_entries(text: str) -> list[tuple[str, str, str]]:
    """Each one's name, second line and row."""
    text = re.sub(r"^[A-Z];.*\n?", "", text, flags=re.MULTILINE)
    text = re.sub(r"^>..;", ">P1;", text, flags=re.MULTILINE)
    titles = re.findall(r"^>.*\n(.*)", text, re.MULTILINE)
    if lost := next((t for t in titles if re.fullmatch(r"[A-Za-z-]{25,}\*?", t)), None):
        raise InputError(
            f"a PIR record's second line is its title, and {lost[:20]!r} looks like none"
        )
    records = zip(parsed(text, "PIR", "pir"), titles, strict=False)
    return [(next(iter(name.split()), "query"), title, row) for (name, row), title in records]


def pir(text: str) -> Records:
    """Of MODELLER's alignment of a sequence with its templates, only the sequence."""
    entries = pir_entries(text)
    targets = [entry for entry in entries if not entry[1].startswith("structure")]
    return [(name, row) for name, _, row in (targets if len(targets) == 1 else entries)]


def clustal(text: str) -> Records:
    return parsed(text, "Clustal", "clustal")


def phylip(text: str) -> Records:
    """Its dialects differ in how a name ends and how rows wrap. The header's length tells which."""
    for style in ("phylip-relaxed", "phylip", "phylip-sequential"):
        with suppress(InputError):
            records = parsed(text, "PHYLIP", style)
            if len(records[0][1]) == int(text.split(None, 2)[1]):
                return records
    raise InputError(
        "not a whole PHYLIP file (its rows do not fit the two numbers on its first line)"
    )


def msf(text: str) -> Records:
    return parsed(text, "MSF", "msf")


def nexus(text: str) -> Records:
    return parsed(text, "NEXUS", "nexus")


def stockholm(text: str) -> Records:
    # Annotations are not needed, and take most of the time.
    rows = re.sub(r"^#=.*\n", "", text, flags=re.MULTILINE)
    from Bio import AlignIO

    try:
        (alignment,) = AlignIO.parse(io.StringIO(rows), "stockholm")
    except ValueError as error:
        cause = " ".join(str(error).split())[:80]
        raise InputError(f"not one Stockholm alignment ({cause})") from error
    if not rows.rstrip().endswith("//"):
        raise InputError("not one Stockholm alignment (it is cut short: its last line is not //)")
    return [(record.id, str(record.seq)) for record in alignment]


SEQUENCE_FORMATS: dict[str, Reader] = {
    r"LOCUS  ": genbank,
    r"ID   \S+ +(Reviewed|Unreviewed|STANDARD|PRELIMINARY);": uniprot,
    r"ID   \S+.*;": embl,
    PIR_OPENING: pir,
}
ALIGNMENT_FORMATS: dict[str, Reader] = {
    r"# STOCKHOLM": stockholm,
    r"(CLUSTAL|MUSCLE|PROBCONS|MSAPROBS|Kalign|Biopython)\b.*[Aa]lign|CLUSTAL\b": clustal,
    r"[1-9]\d*[ \t]+[1-9]\d*[ \t]*\n(?=\s*\S)(?!\s*[A-Za-z]{10}( [A-Za-z]{1,10})?\s*$)": phylip,
    r"!!AA_MULTIPLE_ALIGNMENT|PileUp|MSF: ": msf,
    r"#NEXUS": nexus,
}


def read_by_opening(text: str, formats: dict[str, Reader]) -> Records | None:
    """None if the text is in none of those formats."""
    text = text.replace("\N{NO-BREAK SPACE}", " ")
    for opening, read in formats.items():
        if re.match(rf"\s*+(?:{opening})", text):
            return read(tidy(text))
    return None
