"""Text with no header, which is taken only where it is plainly one sequence."""

import re
from collections.abc import Sequence
from itertools import pairwise

from jaxthread.io.fasta import LAYOUT, content_lines, from_three_letters
from jaxthread.values.errors import InputError

REMEDY = "put a line such as '>name' above each sequence"
SHORTEST_PROTEIN = 20
NAME = re.compile(r"[^\s\d]+\d\S*")
"""Such as seq1 or P69905. A position number stands apart, or before its block."""


def is_wrapped(lengths: Sequence[int], unit: int) -> bool:
    """Whether these are pieces of one width and a remainder, and chance will not explain it."""
    *full, last = lengths
    if len(set(full)) != 1:
        return not full
    is_round = full[0] % unit == 0 or full[0] == 1
    if is_round:
        return last <= max(full[0], SHORTEST_PROTEIN - 1)
    return len(full) > 1 and last < full[0]


def is_numbered(lines: Sequence[str]) -> bool:
    """Whether each line of letters gives the position of its first residue, or of its last."""
    ends = [(re.match(r"\d+", line), re.search(r"\d+$", line)) for line in lines]
    lengths = [len(LAYOUT.sub("", line).removesuffix("*")) for line in lines]
    for side, steps in ((0, lengths[:-1]), (1, lengths[1:])):
        numbers = [int(found[0]) for pair in ends if (found := pair[side])]
        if len(numbers) == len(lines) > 1 and [b - a for a, b in pairwise(numbers)] == steps:
            return True
    return False


def are_variants(first: str, second: str) -> bool:
    same = sum(a == b for a, b in zip(first, second, strict=False))
    return len(first) >= SHORTEST_PROTEIN and same > len(first) / 2 and len(set(first)) > 8


def bare_sequence(text: str) -> str:
    lines = [line for line in content_lines(text) if LAYOUT.sub("", line)]
    rows = [re.sub(r"[\s\d]", "", line) for line in lines]
    joined = "\n".join(lines)
    if (
        not lines
        or from_three_letters(LAYOUT.sub("", joined).removesuffix("*"))
        or is_numbered(lines)
    ):
        return joined
    if stray := re.search(r"[^\w\s*,;.|-]", joined):
        raise InputError(f"has no '>' line, and {stray[0]!r} is not an amino acid")
    for line in lines:
        blocks = [len(block) for block in re.findall(r"[^\s\d*]+", line)]
        if re.search(r"[^\s\d][,;]|[A-Za-z]\t+[A-Za-z]{11}", line) or NAME.match(line):
            raise InputError(f"{line[:30]!r} has a name or is part of a table; {REMEDY}")
        if blocks and not is_wrapped(blocks, 5) and set(blocks) != {3}:
            raise InputError(f"{line[:30]!r} may be words or several sequences; {REMEDY}")
    lengths = [len(row.removesuffix("*")) for row in rows if row != "*"] or [0]
    if not is_wrapped(lengths, 10) or (len(rows) > 1 and are_variants(*rows[:2])):
        raise InputError(f"its {len(lines)} lines may be a title or several sequences; {REMEDY}")
    return joined
