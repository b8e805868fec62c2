"""Each residue's likeliest rotamers, from the network."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxthread.features import side_chains as sc
from jaxthread.nets.packer import ANGLES, BINS, WELL, Packer, well_centres
from jaxthread.runtime.programs import kept

BEAM = 12
WELLS = 3
LOYALTY = 1.5
"""Added to the log-probability of each torsion that a conserved residue takes from its template."""


def options(
    probabilities: Float[Array, "residue beam bin"], symmetric: Array, hint: Array
) -> tuple[Array, Array]:
    """The torsions of the fullest wells and then the hint, and the probability of each."""

    def folded(values: Array) -> Array:
        return values + symmetric[:, None, None] * jnp.roll(values, BINS // 2, -1)

    def take(left: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        masses = left @ WELL
        best = masses.argmax(-1)
        return left * (1 - folded(jnp.asarray(WELL)[best])), (
            well_centres(left, best),
            masses.max(-1),
        )

    probabilities = folded(probabilities)
    angles, masses = jax.lax.scan(take, probabilities, length=WELLS)[1]
    near_hint = abs(sc.wrapped(ANGLES - hint[:, None, None])) < np.radians(32)
    hinted = jnp.broadcast_to(hint[:, None], angles.shape[1:]), (probabilities * near_hint).sum(-1)
    return jnp.stack([*angles, hinted[0]], -1), jnp.stack([*masses, hinted[1]], -1)


@kept(statics=1)
def likely_rotamers(
    packer: Packer, params: Any, geometry: Array, site: sc.Site
) -> tuple[
    Float[Array, "residue beam 4"], Float[Array, "residue beam"], Float[Array, "residue bin"]
]:
    """A beam search: torsions, their log-probabilities, and those of every first torsion."""
    nodes = packer(params, geometry, site)[:, None]
    has_chi, symmetric = (jnp.asarray(table)[site.kinds] for table in (sc.HAS_CHI, sc.IS_SYMMETRIC))
    hints = jnp.where((site.hint_kinds == site.kinds)[:, None], site.hint_chis, jnp.nan)

    def extend(beam: tuple[Array, Array], chi: Array) -> tuple[tuple[Array, Array], Array]:
        chis, scores = beam
        logs = packer.log_probabilities(params, nodes, chis, chi)
        angles, masses = options(jnp.exp(logs), symmetric[:, chi], hints[:, chi])
        is_loyal = ((chis == hints[:, None]) | (jnp.arange(sc.CHIS) >= chi)).all(-1)
        bonus = jnp.where(is_loyal & jnp.isfinite(hints[:, chi, None]), LOYALTY, -jnp.inf)
        gains = jnp.log(masses + 1e-6).at[..., -1].add(bonus)
        gains = jnp.where(has_chi[:, chi, None, None], gains, jnp.log(jnp.arange(WELLS + 1) == 0))
        scores, best = jax.lax.top_k((scores[..., None] + gains).reshape(len(chis), -1), BEAM)
        angles = jnp.take_along_axis(jnp.nan_to_num(angles).reshape(len(chis), -1), best, 1)
        chis = jnp.take_along_axis(chis, best[..., None] // (WELLS + 1), 1)
        return (chis.at[..., chi].set(angles), scores.astype(jnp.float32)), logs[:, 0]

    chis = jnp.zeros((len(nodes), BEAM, sc.CHIS), jnp.float32)
    scores = jnp.full(chis.shape[:2], -jnp.inf, jnp.float32).at[:, 0].set(0)
    (chis, scores), logs = jax.lax.scan(extend, (chis, scores), jnp.arange(sc.CHIS))
    return chis, scores, logs[0]
