"""The screen's vectors, four residues to a row, for an alignment that is rough and quick."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int8

from jaxthread.features.quantised import dequantise, quantise

RESIDUES_PER_ROW = 4
GAP = 0.5
"""The price of skipping a row, in standard deviations of a match's score."""
USUAL_LENGTHS = (30, 1000)


def pooled(vectors: Float[np.ndarray, "residue width"]) -> Float[np.ndarray, "row width"]:
    sums = np.add.reduceat(vectors, range(0, len(vectors), RESIDUES_PER_ROW))
    return np.asarray(sums / RESIDUES_PER_ROW, np.float32)


def outline_of(vectors: Int8[np.ndarray, "residue width+1"]) -> bytes:
    return quantise(pooled(dequantise(vectors))).tobytes()


def rows_of(outlines: Sequence[bytes], width: int) -> Float[np.ndarray, "row template width+1"]:
    """The last column is 1, and the shorter templates are filled up with zeros."""
    size = max(map(len, outlines))
    joined = b"".join(outline.ljust(size, b"\0") for outline in outlines)
    levels = np.frombuffer(joined, np.int8).reshape(len(outlines), -1, width + 1).swapaxes(0, 1)
    rows = np.empty(levels.shape, np.float32)
    rows[..., :-1] = dequantise(levels)
    rows[..., -1] = np.arange(len(rows))[:, None] * (width + 1) < list(map(len, outlines))
    return rows


def probe_of(
    query: Float[np.ndarray, "residue width"], sample: Sequence[bytes]
) -> Float[np.ndarray, "row width+1"]:
    """The query's rows, so scaled that their products with `sample` have mean 0 and variance 1."""
    own = pooled(query)
    others = dequantise(np.frombuffer(b"".join(sample), np.int8).reshape(-1, own.shape[1] + 1))
    products = own @ others.T
    offsets = np.full((len(own), 1), -products.mean(), np.float32)
    return np.asarray(np.hstack([own, offsets]) / (products.std() + 1e-6))


def local_scores(
    probe: Float[np.ndarray, "row width+1"], outlines: Sequence[bytes]
) -> Float[np.ndarray, " template"]:
    """Smith-Waterman, skipping one template row at most at a time, so that no cell waits."""
    rows = rows_of(outlines, probe.shape[1] - 1)
    matches = (probe @ rows.reshape(-1, probe.shape[1]).T).reshape(len(probe), *rows.shape[:2])
    ending = np.zeros((len(rows) + 2, len(outlines)), np.float32)
    best = np.zeros_like(ending[2:])
    for match in matches:
        skipping = ending - GAP
        match += np.maximum(ending[1:-1], skipping[:-2])
        np.maximum(match, skipping[2:], out=match)
        np.maximum(match, 0, out=ending[2:])
        np.maximum(best, match, out=best)
    return np.asarray(best.max(0))


def surprise(scores: np.ndarray, lengths: np.ndarray) -> Float[np.ndarray, " template"]:
    """How far each score is above those of templates of its length, in their mean deviations."""
    powers = np.vander(np.log(lengths.clip(*USUAL_LENGTHS)), 3)

    def trend(values: np.ndarray, terms: int) -> np.ndarray:
        return np.asarray(powers[:, -terms:] @ np.linalg.lstsq(powers[:, -terms:], values)[0])

    excess = scores - trend(scores, 3)
    return np.asarray(excess / trend(abs(excess), 2).clip(abs(excess).mean() / 3 + 1e-9))
