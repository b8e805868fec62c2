"""HH-suite's reports, of which only the hits' names matter here."""

import re
from pathlib import Path
from typing import NamedTuple

from jaxthread.io.text import read_text
from jaxthread.values.errors import InputError


class Report(NamedTuple):
    length: int
    """The query's."""
    searched: int
    names: list[str]


def read_hhr(path: Path) -> Report:
    """The table may list more hits than are aligned below it, but it cuts long names short."""
    text = read_text(path)
    length, searched = (
        re.search(rf"^\s*{key}\s+(\d+)", text, re.MULTILINE)
        for key in ("Match_columns", "Searched_HMMs")
    )
    if not length:
        raise InputError(f"{path}: not an .hhr report from HH-suite")
    listed = re.findall(
        r"^\s*(\d+) (\S+) .*\(\d+\)\s*$", re.split(r"\n\s*No \d+\s", text)[0], re.MULTILINE
    )
    aligned = re.findall(r"^\s*No (\d+)\s+>(\S+)", text, re.MULTILINE)
    if not (names := list(dict.fromkeys(dict(listed + aligned).values()))):
        raise InputError(f"{path}: lists no hits")
    return Report(int(length[1]), int(searched[1]) if searched else len(names), names)
