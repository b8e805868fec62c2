"""An alignment as a Matplotlib figure."""

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from jaxthread.io.alignments import one_word
from jaxthread.report.colours import PAIRS, band
from jaxthread.values.alignment import Alignment


def plot(alignment: Alignment, axes: Axes | None = None) -> Axes:
    axes = axes or plt.subplots(layout="constrained")[1]
    extent = 0.5, len(alignment.template) + 0.5, len(alignment.query) + 0.5, 0.5
    axes.imshow(alignment.marginals, cmap="Greys", norm=PowerNorm(0.5, 0, 1), extent=extent)
    bands = [band(value, PAIRS) for value in alignment.confidence]
    for index, (least, colour, _) in enumerate(PAIRS):
        rows, columns = alignment.pairs[[b == index for b in bands]].T + 1
        axes.scatter(columns, rows, s=4, color=colour, label=f"{least:g} or more")
    axes.legend(title="confidence", loc="lower left", markerscale=3)
    axes.set_xlabel(f"{one_word(alignment.template.name)}, resolved residues", parse_math=False)
    axes.set_ylabel(one_word(alignment.query.name), parse_math=False)
    return axes
