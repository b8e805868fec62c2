"""Numbers as SVG paths and PNG images, which need no script to be seen."""

import base64
import io
from collections.abc import Iterator, Sequence
from math import ceil

import numpy as np
from jaxtyping import Float
from PIL import Image
from scipy.spatial.transform import Rotation

from jaxthread.report.colours import LDDT, PAIRS, Band, band
from jaxthread.values.alignment import Alignment
from jaxthread.values.model import Model
from jaxthread.values.numbering import runs_of

MOST_BARS = 250
PAE_PIXELS, MARGINAL_PIXELS = 600, 250
MOST_PAE = 30
PAE_COLOURS = np.column_stack(
    [
        8 * np.arange(MOST_PAE + 1),
        np.interp(range(MOST_PAE + 1), (0, 12, MOST_PAE), (68, 175, 250)),
        np.interp(range(MOST_PAE + 1), (0, 12, MOST_PAE), (27, 105, 240)),
    ]
).astype(int)
"""For each whole angstrom. The page's script reads the error back from the red."""
SHADES = np.linspace((255, 255, 255), (45, 20, 100), 8)


def data_address(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def png(levels: np.ndarray, colours: np.ndarray) -> str:
    image, file = Image.fromarray(levels.astype(np.uint8)), io.BytesIO()
    image.putpalette(colours.astype(np.uint8).tobytes())
    image.save(file, "png")
    return data_address(file.getvalue(), "image/png")


def pae_image(pae: Float[np.ndarray, "residue residue"]) -> tuple[str, int]:
    """With the step between the residues that it shows."""
    step = ceil(len(pae) / PAE_PIXELS)
    return png(pae[::step, ::step].round().clip(0, MOST_PAE), PAE_COLOURS), step


def marginal_image(alignment: Alignment) -> str:
    cells = alignment.marginals
    for axis, size in enumerate(cells.shape):
        cells = np.maximum.reduceat(cells, range(0, size, ceil(size / MARGINAL_PIXELS)), axis)
    return png(((len(SHADES) - 1) * np.sqrt(cells)).round(), SHADES)


def ticks(length: int, most: int = 6) -> list[int]:
    """1, the round numbers that keep clear of both ends, and the length."""
    step = next(s * 10**k for k in range(5) for s in (1, 2, 5) if s * 10**k * most >= length)
    inner = [n for n in range(step, length, step) if min(n, length - n) > 0.75 * length / most]
    return sorted({1, *inner, length})


def bars(values: Float[np.ndarray, " residue"], bands: Sequence[Band]) -> list[str]:
    """For each band, a path of bars as high as the values, from 0 to 100 down."""
    paths = [""] * len(bands)
    for i, value in enumerate(values.tolist()):
        paths[band(value, bands)] += f"M{i} 100h1v-{100 * value:.0f}h-1z"
    return paths


def coverage_bars(alignment: Alignment) -> Iterator[str]:
    """For each band of confidence, a path of the query's stretches. The surer are the thicker."""
    step = ceil(len(alignment.query) / MOST_BARS)
    bins = alignment.pairs[:, 0] // step
    counts = np.bincount(bins)
    means = np.bincount(bins, alignment.confidence) / counts.clip(1)
    found = np.array([band(mean, PAIRS) for mean in means.tolist()])
    for index in range(len(PAIRS)):
        height = 2 * (len(PAIRS) - index)
        yield "".join(
            f"M{step * run.start} {index}h{step * len(run)}v{height}H{step * run.start}z"
            for run in runs_of((found == index) & (counts > 0))
        )


def broadside(trace: Float[np.ndarray, "residue 3"]) -> Rotation:
    """Turns the chain so that its longest axis runs across, and its shortest towards the eye."""
    centred = trace - trace.mean(0)
    across, up = np.linalg.eigh(centred.T @ centred)[1].T[:0:-1]
    return Rotation.from_matrix([across, up, np.cross(across, up)])


def sketch(model: Model) -> tuple[str, list[tuple[int, int, str]]]:
    """A view box, and each residue's index, band and piece of the trace, from back to front."""
    points = 10 * broadside(model.alpha_carbons).apply(model.alpha_carbons) * (1, -1, 1)
    flat = points[:, :2] - points[:, :2].min(0) + 30
    padded = np.pad(flat, ((1, 1), (0, 0)), "edge")
    curves = np.column_stack([(padded[:-2] + flat) / 2, flat, (flat + padded[2:]) / 2]).round()
    pieces = [
        (i, band(model.confidence[i], LDDT), "M{:g} {:g}Q{:g} {:g} {:g} {:g}".format(*curves[i]))
        for i in np.argsort(points[:, 2]).tolist()
    ]
    return "0 0 {:.0f} {:.0f}".format(*flat.max(0) + 30), pieces
