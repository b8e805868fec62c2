"""An AlphaFold 3 job that uses our alignments to the templates."""

import json
from collections.abc import Sequence
from typing import Any

from jaxthread.io.coordinates import as_mmcif
from jaxthread.io.names import folder_names
from jaxthread.values.alignment import Alignment

MOST_TEMPLATES = 4
"""AlphaFold 3 reads no more by default."""
STANDARD = str.maketrans("UOBZJ", "CKXXX")


def template_entry(alignment: Alignment) -> dict[str, Any]:
    rows, columns = alignment.pairs.T
    return {
        "mmcif": as_mmcif(alignment.template),
        "queryIndices": rows.tolist(),
        "templateIndices": alignment.template.in_full()[1][columns].tolist(),
    }


def as_job(alignments: Sequence[Alignment]) -> str:
    """For one query. With templates of its own a job must give both MSAs, even if empty."""
    query = alignments[0].query
    rows = (
        row if row[0] == ">" else row.translate(STANDARD)
        for row in (query.a3m or "").splitlines(True)
    )
    protein = {
        "id": "A",
        "sequence": query.sequence.translate(STANDARD),
        "unpairedMsa": "".join(rows),
        "pairedMsa": "",
        "templates": [template_entry(a) for a in alignments[:MOST_TEMPLATES] if len(a.pairs)],
    }
    job = {
        "name": folder_names([query.name])[0],
        "modelSeeds": [1],
        "sequences": [{"protein": protein}],
    }
    return json.dumps({**job, "dialect": "alphafold3", "version": 1}) + "\n"
