"""Each amino acid's heavy atoms, by the PDB's names, in fixed slots."""

import numpy as np

from jaxthread.values.proteins import AMINO_ACIDS

SIDE_CHAINS = {
    "A": "CB",
    "R": "CB CG CD NE CZ NH1 NH2",
    "N": "CB CG OD1 ND2",
    "D": "CB CG OD1 OD2",
    "C": "CB SG",
    "Q": "CB CG CD OE1 NE2",
    "E": "CB CG CD OE1 OE2",
    "G": "",
    "H": "CB CG ND1 CD2 CE1 NE2",
    "I": "CB CG1 CG2 CD1",
    "L": "CB CG CD1 CD2",
    "K": "CB CG CD CE NZ",
    "M": "CB CG SD CE",
    "F": "CB CG CD1 CD2 CE1 CE2 CZ",
    "P": "CB CG CD",
    "S": "CB OG",
    "T": "CB OG1 CG2",
    "W": "CB CG CD1 CD2 NE1 CE2 CE3 CZ2 CZ3 CH2",
    "Y": "CB CG CD1 CD2 CE1 CE2 CZ OH",
    "V": "CB CG1 CG2",
    "X": "CB",
}
SLOTS = 15
ATOM_NAMES = np.array(
    [
        [*(f"N CA C O {SIDE_CHAINS[letter]}".split() + [""] * SLOTS)[: SLOTS - 1], "OXT"]
        for letter in AMINO_ACIDS + "X"
    ],
    "S4",
)
"""[amino acid, slot], as bytes, and empty for a slot that is unused. Only a chain's end has OXT."""
