"""FASTA's records, and the letters of a sequence as people paste them."""

import re
from collections import Counter
from collections.abc import Callable

from jaxthread.values.errors import InputError
from jaxthread.values.proteins import Protein

NUCLEOTIDE_CODES = re.compile("[ACGTUNRYSWKMBDHVX]{20,}")
LAYOUT = re.compile(r"[\s\d-]")
WORD = re.compile(r"\b[A-Z][a-z]{2,}\b|\b[a-z]+ [a-z]+\b")

OnError = Callable[[InputError], None]
Records = list[tuple[str, str]]
"""Names, each with the text of its sequence."""


def refuse(error: InputError) -> None:
    raise error


def from_three_letters(letters: str) -> str | None:
    """None unless it is all codes such as Met, and too many of them for chance."""
    if len(letters) < 9 or len(letters) % 3:
        return None
    from Bio.Data.IUPACData import protein_letters_3to1_extended as table

    codes = (table | {"Sec": "U", "Unk": "X", "Ter": "*"}).get
    found = [codes(letters[i : i + 3].capitalize(), "") for i in range(0, len(letters), 3)]
    return "".join(found) if all(found) else None


def letters_of(text: str) -> str:
    """Letter case, spaces, position numbers, gap dashes and a final `*` make no difference."""
    letters = LAYOUT.sub("", text).removesuffix("*")
    return (from_three_letters(letters) or letters).removesuffix("*")


def to_protein(name: str, text: str) -> Protein:
    sequence = letters_of(text)
    if stray := re.search("[^A-Za-z]", sequence):
        raise InputError(
            f"{name} has {stray[0]!r} after residue {stray.start()}: not an amino acid"
        )
    return Protein(name=name, sequence=sequence.upper())


def refuse_nucleotides(name: str, text: str) -> None:
    """Codes for ambiguous bases are amino acids too, but no protein is so even in A, C, G and T."""
    if not NUCLEOTIDE_CODES.fullmatch(letters := letters_of(text).upper().replace("U", "T")):
        return
    counts = Counter(letters.replace("X", "N"))
    share = sum(counts[base] for base in "ACGTN") / len(letters)
    has_all = min(counts[base] for base in "ACGT") >= 0.05 * len(letters)
    if share >= (0.6 if has_all else 0.9):
        raise InputError(
            f"{name} looks like DNA or RNA; translate it first or, if it is a protein, "
            "say so with --protein (protein=True)"
        )


def refuse_title(name: str, body: str) -> None:
    """A header that has wrapped onto a second line would otherwise be read as residues."""
    title, _, rest = body.strip().partition("\n")
    blocks = {len(word) for word in re.findall("[A-Za-z]+", title)}
    if rest.isupper() and WORD.search(title) and not blocks & {10, len(rest.partition("\n")[0])}:
        raise InputError(f"{name} has {title[:30]!r} below its '>' line; join the two lines")


def content_lines(text: str) -> list[str]:
    lines = map(str.strip, text.replace("\0", "\n").splitlines())
    return [line for line in lines if line and not line.startswith((";", "#"))]


def fasta_records(text: str, default_name: str) -> Records:
    """Each is named by its header's first word. Text with no header has none."""
    before, *records = "\n".join(["", *content_lines(text)]).split("\n>")
    if records and before:
        raise InputError(f"{before.strip()[:30]!r} comes before the first '>' line")
    named = []
    for number, record in enumerate(records, 1):
        header, _, body = record.partition("\n")
        unnamed = default_name if len(records) == 1 else f"{default_name}_{number}"
        named.append((next(iter(header.split()), unnamed), body))
    return named
