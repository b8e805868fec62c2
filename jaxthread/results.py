"""What users hold: the plain values of `values/`, able to write and draw themselves."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Self

from jaxthread.io.companions import Companion
from jaxthread.io.formats import Format, formatted, write_alignments, write_model, write_pae
from jaxthread.io.handoff import write_handoff
from jaxthread.io.overwriting import Inputs
from jaxthread.io.repacking import write_structure
from jaxthread.io.text import as_path, encoded
from jaxthread.values import alignment, hit, model

if TYPE_CHECKING:
    import gemmi
    from matplotlib.axes import Axes


def fields_of(value: Any, **changed: Any) -> dict[str, Any]:
    return {one.name: getattr(value, one.name) for one in fields(value)} | changed


def drawn(**shown: Any) -> str:
    from jaxthread.report.page import fragment  # Jinja is slow to import

    return encoded(fragment(**shown)).decode()


@dataclass(frozen=True, eq=False, repr=False)
class Alignment(alignment.Alignment):
    """A query aligned to a template, with a confidence for each pair."""

    inputs: Inputs = field(default=(), kw_only=True)
    """The files that it was made from, which it will not overwrite."""

    @classmethod
    def of(cls, plain: alignment.Alignment, inputs: Inputs = ()) -> Self:
        return plain if isinstance(plain, cls) else cls(**fields_of(plain), inputs=inputs)

    def format(self, style: Format = "text") -> str:
        return formatted([self], style)

    def write(self, path: str | os.PathLike[str], style: Format | None = None) -> None:
        """With no `style`, by the name's ending."""
        write_alignments(as_path(path), [self], style, self.inputs)

    def plot(self, axes: "Axes | None" = None) -> "Axes":
        """The marginals, with the chosen pairs coloured by confidence."""
        from jaxthread.report.figure import plot  # Matplotlib is slow to import

        return plot(self, axes)

    def _repr_html_(self) -> str:
        return drawn(alignment=self)


@dataclass(frozen=True)
class Hit(hit.Hit):
    """A template that a search has found."""

    alignment: Alignment

    def _repr_html_(self) -> str:
        return drawn(alignment=self.alignment)


class Hits(list[Hit]):
    """A list that a notebook draws as a table."""

    @classmethod
    def of(cls, plain: Iterable[hit.Hit], inputs: Inputs = ()) -> Self:
        return cls(Hit(**fields_of(h, alignment=Alignment.of(h.alignment, inputs))) for h in plain)

    def _repr_html_(self) -> str:
        return drawn(hits=self)


@dataclass(frozen=True, eq=False, repr=False)
class Model(model.Model):
    """The query with all its heavy atoms."""

    alignments: tuple[Alignment, ...]

    @classmethod
    def of(cls, plain: model.Model) -> Self:
        return cls(**fields_of(plain, alignments=tuple(map(Alignment.of, plain.alignments))))

    @property
    def inputs(self) -> Inputs:
        return tuple(dict.fromkeys(path for one in self.alignments for path in one.inputs))

    def write(self, path: str | os.PathLike[str], companion: Companion | None = None) -> None:
        """As PDB or ModelCIF, by the name's ending, with 100 x `confidence` as the B-factor.

        Or else with its "ligands", as its "assembly", or cut for molecular "replacement".
        """
        write_model(as_path(path), self, self.inputs, companion)

    def write_pae(self, path: str | os.PathLike[str]) -> None:
        """As the AlphaFold database's JSON."""
        write_pae(as_path(path), self, self.inputs)

    def hand_off(self, folder: str | os.PathLike[str]) -> None:
        """Write inputs for AlphaFold 3, MODELLER, ColabFold, Boltz-2, PyMOL and ChimeraX."""
        write_handoff(as_path(folder), self, self.inputs)

    def _repr_html_(self) -> str:
        return drawn(model=self)


@dataclass(frozen=True, eq=False)
class Packed:
    """A structure with new side chains."""

    structure: "gemmi.Structure"
    inputs: Inputs = ()

    def write(self, path: str | os.PathLike[str]) -> None:
        """As PDB or mmCIF, by the name's ending."""
        write_structure(as_path(path), self.structure, self.inputs)
