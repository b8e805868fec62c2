"""A finished model takes its templates' ligands and assembly."""

from dataclasses import replace

from jaxthread.modelling.assembly import assembled
from jaxthread.modelling.ligands import carry_ligands
from jaxthread.modelling.sites import Body, Match, Unfit
from jaxthread.values.carried import ASSEMBLY, LeftOut
from jaxthread.values.model import Model

NOT_KEPT = (
    "its source keeps none, as a database of chains or a library from before version 0.4 does; "
    "index its PDB or mmCIF file again, or name that as the template"
)


def with_carried(model: Model) -> Model:
    """The assembly is that of the first template whose own can be built."""
    body = Body(model.as_template())
    matches = [Match(alignment, body) for alignment in model.alignments]
    (bound, left_out), assembly = carry_ligands(matches), None
    for match in matches:
        if (found := match.alignment.template.surroundings) is None:
            left_out.append(LeftOut(match.name, f"ligands and {ASSEMBLY}", "", NOT_KEPT))
        elif assembly is None:
            try:
                assembly = assembled(match, found, bound)
            except Unfit as unfit:
                size = f"{found.copies} copies" if found.copies > 1 else ""
                left_out.append(LeftOut(match.name, ASSEMBLY, size, str(unfit)))
    return replace(
        model, ligands=tuple(bound), left_out=tuple(dict.fromkeys(left_out)), assembly=assembly
    )
