"""Whether a file's B-factors are a predictor's confidence."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

import gemmi
import numpy as np

from jaxthread.io.residues import Entry, Residue
from jaxthread.values.proteins import LEAST_PLDDT, as_plddt

OUR_TITLE = "JAXTHREAD: THE B-FACTORS ARE PLDDT"
TITLES = re.compile(rf"(ALPHA|COLAB|ESM)FOLD.*PREDICTION|^(TITLE +)?(ALPHA|ESM)FOLD |{OUR_TITLE}")
EXPERIMENT = re.compile("DIFFRACTION|NMR|ELECTRON", re.IGNORECASE)
ALPHAFOLD_ORDER = ["N", "CA", "C", "CB", "O"]
"""The PDB and most programs put O before CB."""


def is_measured(cell: gemmi.UnitCell, method: str) -> bool:
    return cell.is_crystal() or bool(EXPERIMENT.search(method))


def is_prediction(titles: Iterable[str]) -> bool:
    return any(TITLES.search(title.upper()) for title in titles)


def has_alphafolds_order(residues: Sequence[Residue]) -> bool:
    orders = [list(r.atoms)[:5] for r in residues if "CB" in r.atoms]
    return bool(orders) and all(order == ALPHAFOLD_ORDER for order in orders)


def is_resaved_prediction(residues: Sequence[Residue], values: np.ndarray) -> bool:
    """A viewer that saves AlphaFold's file sorts its atoms, and leaves only the numbers to go by.

    Unlike conservation, pLDDT changes slowly along the chain. Unlike a B-factor, it is no lower in
    the core than outside.
    """
    is_whole = all(b.number == a.number + 1 and not b.modified for a, b in pairwise(residues))
    if not (is_whole and values.min() >= 10 and np.median(values) >= LEAST_PLDDT):
        return False
    from scipy.spatial import KDTree

    trace = np.array([residue.atoms["CA"][:3] for residue in residues])
    crowding = KDTree(trace).query_ball_point(trace, 12.0, return_length=True)
    is_smooth = np.diff(values).var() < values.var()
    return bool(is_smooth and np.cov(values, crowding)[0, 1] > -0.4 * values.std() * crowding.std())


def plddt_of(entry: Entry, residues: Sequence[Residue], values: np.ndarray) -> np.ndarray | None:
    """`values`, which are the residues' B-factors, as pLDDT; None if that is not what they are."""
    if entry.measured or not 0 <= values.min() <= values.max() <= 100:
        return None
    if entry.predicted:
        return as_plddt(values)
    # AlphaFold 2 and ColabFold write no header, and give all of a residue's atoms one value.
    by_residue = all(
        len(r.atoms) > 2 and len({atom[3] for atom in r.atoms.values()}) == 1 for r in residues
    )
    if (by_residue or values.max() <= 1) and has_alphafolds_order(residues):
        return as_plddt(values)
    return values if by_residue and is_resaved_prediction(residues, values) else None
