"""What the page's scripts need beyond the page itself, as JSON."""

import base64
from collections.abc import Sequence
from typing import Any

from jaxthread.modelling.superposition import superposed
from jaxthread.report.colours import DOMAINS, LDDT, band
from jaxthread.report.drawing import broadside
from jaxthread.report.findings import Findings
from jaxthread.values.alignment import Alignment
from jaxthread.values.carried import Bound
from jaxthread.values.model import Model


def overlay(alignment: Alignment, model: Model) -> dict[str, Any] | None:
    """The template's C-alphas from its first match to its last, laid on the model.

    They are 16-bit tenths of an angstrom from their centre, which is a third of JSON's size.
    """
    if not len(alignment.pairs):
        return None
    (rows, columns), trace = alignment.pairs.T, alignment.template.alpha_carbons
    onto = trace[columns], model.alpha_carbons[rows], alignment.confidence**2
    placed = superposed(trace[columns[0] : columns[-1] + 1], *onto)
    centre = placed.mean(0).round()
    packed = (10 * (placed - centre)).round().astype("<i2").tobytes()
    return {"centre": centre.tolist(), "tenths": base64.b64encode(packed).decode()}


def as_xyz(ligands: Sequence[Bound]) -> str:
    lines = [
        "{} {:.2f} {:.2f} {:.2f}".format(element, *position)
        for ligand in ligands
        for element, position in zip(ligand.elements, ligand.positions, strict=True)
    ]
    return "\n".join([str(len(lines)), "", *lines]) if lines else ""


def scene(findings: Findings) -> dict[str, Any]:
    model, whole = findings.model, findings.model.assembly
    copies = zip(whole.motions[1:], whole.ligands[1:], strict=True) if whole else ()
    return {
        "sequence": model.sequence,
        "lddt": model.confidence.astype(float).round(2).tolist(),
        "domains": findings.domain_of.tolist(),
        "colours": {
            "lddt": [LDDT[band(value, LDDT)].colour for value in model.confidence.tolist()],
            "domain": [
                DOMAINS[(n - 1) % len(DOMAINS)] if n else "#d5d9e0" for n in findings.domain_of
            ],
        },
        "turn": broadside(model.alpha_carbons).as_quat().tolist(),
        "overlays": {f"hit{row.number}": overlay(row.alignment, model) for row in findings.rows},
        "ligands": as_xyz(model.ligands),
        "copies": [{"motion": motion.tolist(), "ligands": as_xyz(own)} for motion, own in copies],
    }
