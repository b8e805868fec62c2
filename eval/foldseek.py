"""Writing chains as a Foldseek database, for the stand-in of the PDB and for tests."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from jaxthread.io.mmseqs import beside
from jaxthread.values.proteins import Template

TYPES = {"": 0, "_h": 12, "_ca": 101}


def packed_trace(trace: np.ndarray) -> bytes:
    whole = np.round(trace.T * 1000.0).astype("<i4")
    if abs(steps := np.diff(whole)).max(initial=0) >= 2**15:
        return trace.T.astype("<f4").tobytes()
    axes = (whole[k, :1].tobytes() + steps[k].astype("<i2").tobytes() for k in range(3))
    return b"".join(axes) + b"\0"


def write_database(path: Path, templates: Iterable[Template]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as opened:
        tables = [
            [opened.enter_context(beside(path, table + end).open("wb")) for end in ("", ".index")]
            for table in TYPES
        ]
        for key, one in enumerate(templates):
            texts = (
                f"{text}\n".encode() for text in (one.sequence, f"{one.name} {one.description}")
            )
            entries = *texts, packed_trace(one.alpha_carbons)
            for (data, index), entry in zip(tables, entries, strict=True):
                index.write(f"{key}\t{data.tell()}\t{len(entry) + 1}\n".encode())
                data.write(entry + b"\0")
    for table, kind in TYPES.items():
        beside(path, f"{table}.dbtype").write_bytes(kind.to_bytes(4, "little"))
