"""The command for side chains alone."""

from pathlib import Path
from typing import Annotated

import typer

from jaxthread import api
from jaxthread.cli.arguments import checked_inputs
from jaxthread.io.coordinates import check_model_path


def pack(
    structure: Annotated[Path, typer.Argument(help="A PDB or mmCIF file, gzipped or not.")],
    output: Annotated[
        Path, typer.Option("-o", "--output", help="A .pdb or .cif file; - is stdout.")
    ],
) -> None:
    """Build side chains on a fixed backbone. Chains, numbers and ligands stay as they are."""
    check_model_path(output)
    checked_inputs(output, structure)
    api.pack(structure).write(output)
