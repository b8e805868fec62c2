"""The backbone atoms that a template lacks, for programs that need more than its C-alphas.

Between two C-alphas lies a flat peptide, which can only turn about the line that joins them. The
torsion of the four C-alphas around it tells roughly how far.
"""

from dataclasses import replace

import numpy as np
from jaxtyping import Float

from jaxthread.features.geometry import LONGEST_STEP, dihedral, unit
from jaxthread.values.proteins import Atoms, Template

NAMES = ("N", "C", "O", "CB")
PEPTIDE = np.array([[0.376, 0.53], [0.434, 1.74], [0.63, -0.39]])
"""C, O and N: as a share of the line between the C-alphas, and aside from it in angstroms."""
TURNS = np.radians(
    [-78, -72, -65, -61, -47, -31, -33, 3, 84, 126, 138, 127, 133, 156, 174, -166, -136, -96]
)
"""The oxygen's torsion about that line from the C-alpha before, for torsions of the trace from
-180 degrees in even steps. Means over 250 chains of the PDB."""
BONDS = np.array([[1.458], [1.525]])
"""From C-alpha to N and to C, in angstroms."""
BETA = np.array([-0.946, 1.203])
"""C-beta's place along the bisector of N-CA-C, and along its normal."""


def extended(trace: Float[np.ndarray, "residue 3"]) -> Float[np.ndarray, "residue+4 3"]:
    """With two more C-alphas at each end, where the chain goes on as a zigzag."""
    points = list(trace) if len(trace) > 1 else [trace[0], trace[0] + [3.8, 0, 0]]
    if len(points) == 2:
        line = points[1] - points[0]
        points.append(
            points[1] + line / 2 + 3.3 * unit(np.cross(line, np.eye(3)[abs(line).argmin()]))
        )
    for _ in range(2):
        points = [points[0] + points[1] - points[2], *points, points[-1] + points[-2] - points[-3]]
    return np.array(points[: len(trace) + 4])


def backbone_of(trace: Float[np.ndarray, "residue 3"]) -> Float[np.ndarray, "residue 3 3"]:
    """N, C and O, for C-alphas that are bonded one to the next."""
    points = extended(trace)
    before, start, end, after = (points[i : len(points) - 3 + i] for i in range(4))
    grid = np.linspace(-np.pi, np.pi, len(TURNS), endpoint=False)
    turn = np.interp(
        dihedral(before, start, end, after), grid, np.exp(1j * TURNS), period=2 * np.pi
    )
    normal = unit(np.cross(end - start, before - start))
    aside = unit(
        turn.real[:, None] * np.cross(normal, unit(end - start)) + turn.imag[:, None] * normal
    )
    carbon, oxygen, nitrogen = (
        start + along * (end - start) + off * aside for along, off in PEPTIDE
    )
    bonded = trace[:, None] + BONDS * unit(
        np.stack([nitrogen[:-1], carbon[1:]], 1) - trace[:, None]
    )
    return np.concatenate([bonded, oxygen[1:, None]], 1)


def with_backbone(template: Template) -> Template:
    """With N, C, O and, but for glycine, CB in every residue. The atoms that it has stay."""
    trace, known = template.alpha_carbons, np.stack([template.atom(name) for name in NAMES], 1)
    lacking = np.isnan(known[..., 0])
    lacking[:, -1] &= np.array(list(template.sequence)) != "G"
    if not lacking.any():
        return template
    breaks = np.flatnonzero(np.linalg.norm(np.diff(trace, axis=0), axis=1) >= LONGEST_STEP) + 1
    built = np.concatenate([backbone_of(run) for run in np.split(trace, breaks)])
    main = np.where(lacking[:, :3, None], built, known[:, :3])
    arms = unit(main[:, 0] - trace), unit(main[:, 1] - trace)
    beta = trace + BETA[0] * unit(arms[0] + arms[1]) + BETA[1] * unit(np.cross(*arms))
    residues, kinds = np.nonzero(lacking)
    positions = np.concatenate([main, beta[:, None]], 1)[lacking].astype(np.float32)
    added = Atoms(residues.astype(np.int16), np.array(NAMES, "S4")[kinds], positions)
    parts = [added] if template.atoms is None else [added, template.atoms]
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    return replace(template, atoms=Atoms(*(column[order] for column in columns)))
