"""A template's geometry, carried onto the query through an alignment."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxthread.features.geometry import LONGEST_STEP, dihedral
from jaxthread.features.inputs import StructureArrays
from jaxthread.features.shape import shape_of
from jaxthread.runtime.programs import returned
from jaxthread.values.proteins import Template


@returned
class AlignedTemplate(NamedTuple):
    """By query residue, and all zero for one that is not aligned."""

    confidence: Float[Any, "*batch residue"]
    trace: Float[Any, "*batch residue 3"]
    axes: Float[Any, "*batch residue 3 3"]
    features: Float[Any, "*batch residue feature"]


class Pairing(NamedTuple):
    """An alignment, by query residue."""

    partners: Int[Any, "*batch residue"]
    """The matched template residue, or -1."""
    confidence: Float[Any, "*batch residue"]
    probability: Float[Any, "*batch"]


def torsions_of(template: Template) -> Float[np.ndarray, "residue 2"]:
    """Phi and psi in radians; NaN at ends and breaks, and where atoms are missing."""
    n, ca, c = (template.atom(name) for name in ("N", "CA", "C"))
    angles = np.full((len(template), 2), np.nan, np.float32)
    bonded = np.where(np.linalg.norm(np.diff(ca, axis=0), axis=1) < LONGEST_STEP, 1, np.nan)
    angles[1:, 0] = dihedral(c[:-1], n[1:], ca[1:], c[1:]) * bonded
    angles[:-1, 1] = dihedral(n[:-1], ca[:-1], c[:-1], n[1:]) * bonded
    return angles


def skipped(positions: Array, matched: Array, length: Array) -> list[Array]:
    """How many of one side's residues are left out before each match, and after it."""
    last = jax.lax.cummax(jnp.where(matched, positions, -1))
    following = jax.lax.cummin(jnp.where(matched, positions, length), reverse=True)
    before = positions - jnp.append(-1, last[:-1])
    return [before - 1, jnp.append(following[1:], length) - positions - 1]


def aligned_template(
    residues: Float[Array, "query 21"],
    length: Int[Array, ""],
    template: StructureArrays,
    torsions: Float[Array, "template 2"],
    pairing: Pairing,
) -> AlignedTemplate:
    matched, columns = pairing.partners >= 0, pairing.partners.clip(0)
    shape, angles = shape_of(template.alpha_carbons, template.length), torsions[columns]
    ours = skipped(jnp.arange(len(columns)), matched, length)
    theirs = skipped(columns, matched, template.length)
    gaps = jnp.stack([ours[0], theirs[0], ours[1], theirs[1]], -1)
    identical = (residues[:, :20] * template.residues[columns, :20]).sum(-1) * matched
    confidence = pairing.confidence.clip(0.01, 0.99) * matched
    each = [
        shape.local[columns] / 2,
        jnp.nan_to_num(jnp.hstack([jnp.cos(angles), jnp.sin(angles)])),
        jnp.log1p(gaps.clip(0, 20)),
        identical,
        2 * confidence,
        jax.scipy.special.logit(confidence.clip(0.01)) / 2,
    ]
    rough_tm = ((0.25 + 0.6 * confidence) * matched).sum() / length
    overall = [1, pairing.probability, 3 * identical.sum() / matched.sum().clip(1), 2 * rough_tm]
    features = jnp.column_stack([*each, jnp.tile(jnp.array(overall), (len(columns), 1))])
    return AlignedTemplate(
        pairing.confidence * matched,
        shape.atoms[columns, 0] * matched[:, None],
        shape.axes[columns] * matched[:, None, None],
        features * matched[:, None],
    )
