"""A folder of files that take a model and its alignments on to other programs.

No script in it holds a user's text: the files that scripts name have fixed names.
"""

from pathlib import Path

from jaxthread.io.alphafold import STANDARD, as_job, standard_a3m
from jaxthread.io.coordinates import as_mmcif, as_pdb
from jaxthread.io.modeller import pir_files
from jaxthread.io.overwriting import Inputs, Record, write_folder
from jaxthread.values.model import Model

RECORD = ".jaxthread-handoff"
MODEL = "colabfold/mod1.cif"
"""ColabFold wants a stem like a PDB entry's."""
BOLTZ = """version: 1
sequences:
  - protein:
      id: A
      sequence: "{sequence}"
      msa: {msa}
templates:
  - cif: {model}
"""
PYMOL = """load {model}, query
load viewer/template.pdb, template
hide everything
show cartoon
color gray70, template
spectrum b, red_yellow_cyan_blue, query, minimum=30, maximum=90
orient query
"""
CHIMERAX = """open {model}
open viewer/template.pdb
color #2 light gray
color bfactor #1 palette alphafold
view #1
"""


def handoff_files(model: Model) -> dict[str, str]:
    """ColabFold and Boltz-2 align templates themselves, so they are given the model as one."""
    alignments, query = model.alignments, model.alignments[0].query
    msa = "query.a3m" if query.a3m else "empty"
    files = {
        "alphafold3.json": as_job(alignments),
        MODEL: as_mmcif(model.as_template()),
        "boltz.yaml": BOLTZ.format(
            sequence=query.sequence.translate(STANDARD), msa=msa, model=MODEL
        ),
        "viewer/template.pdb": as_pdb(alignments[0].template, as_author=True),
        "view.pml": PYMOL.format(model=MODEL),
        "view.cxc": CHIMERAX.format(model=MODEL),
        **({msa: standard_a3m(query)} if query.a3m else {}),
    }
    modeller = pir_files(Path("modeller/alignment.pir"), alignments)
    return files | {path.as_posix(): text for path, text in modeller.items()}


def write_handoff(folder: Path, model: Model, inputs: Inputs = ()) -> None:
    write_folder(folder / RECORD, Record.at(folder / RECORD), handoff_files(model), inputs)
