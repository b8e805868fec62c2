"""An AlphaFold 3 job that uses our alignments to the templates."""

import json
from collections.abc import Sequence
from typing import Any

from jaxthread.io.backbone import with_backbone
from jaxthread.io.coordinates import as_mmcif
from jaxthread.io.names import folder_names
from jaxthread.values.alignment import Alignment
from jaxthread.values.proteins import Protein

MOST_TEMPLATES = 4
"""AlphaFold 3 reads no more by default."""
STANDARD = str.maketrans("UOBZJ", "CKXXX")


def standard_a3m(query: Protein) -> str:
    """Its MSA, if any, in the letters that its sequence is given in: the first row must match."""
    lines = (query.a3m or "").splitlines(True)
    return "".join(line if line[0] == ">" else line.translate(STANDARD) for line in lines)


def template_entry(alignment: Alignment) -> dict[str, Any]:
    """AlphaFold 3 masks a residue that lacks N, C or CB."""
    rows, columns = alignment.pairs.T
    return {
        "mmcif": as_mmcif(with_backbone(alignment.template)),
        "queryIndices": rows.tolist(),
        "templateIndices": alignment.template.in_full()[1][columns].tolist(),
    }


def as_job(alignments: Sequence[Alignment]) -> str:
    """For one query. With templates of its own a job must give both MSAs, even if empty."""
    query = alignments[0].query
    protein = {
        "id": "A",
        "sequence": query.sequence.translate(STANDARD),
        "unpairedMsa": standard_a3m(query),
        "pairedMsa": "",
        "templates": [template_entry(a) for a in alignments[:MOST_TEMPLATES] if len(a.pairs)],
    }
    job = {
        "name": folder_names([query.name])[0],
        "modelSeeds": [1],
        "sequences": [{"protein": protein}],
    }
    return json.dumps({**job, "dialect": "alphafold3", "version": 1}) + "\n"
