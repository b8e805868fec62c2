"""The paper's distance potential, and ADMM to align under it (Wu and Xu, 2021).

An alignment Z scores `singleton(Z) + pairwise(Z)`. The first is its score in the CRF. The second
adds the potential of every two matches, at the distance between their template residues.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxthread import crf
from jaxthread.nets.contacts import contact_field, distances, separations
from jaxthread.nets.pairs import scaled
from jaxthread.values.distances import EDGES

WIDTHS = np.diff(EDGES, prepend=0)
CENTRES = EDGES - WIDTHS / 2
REFERENCE = ((CENTRES / CENTRES[-1]) ** 1.61 * WIDTHS / WIDTHS[-1]).astype(np.float32)
"""DFIRE's count of pairs in each bin under 16 angstroms, for one in the last of them."""
PSEUDOCOUNT = 0.01
LIMIT = 4.0
CLOSEST = 6
PENALTY = 0.2
ROUNDS = 10
PER_MATCH_WEIGHT = 5


def dfire(
    distogram: Float[Array, "batch residue residue bin"],
) -> Float[Array, "batch residue near_bin residue"]:
    """Log-odds of each near bin against 15-16 angstroms, less the same for an ideal gas.

    The pseudocount has the gas's shape, so a pair that is surely far apart scores 0 in every bin.
    """
    density = distogram[..., : len(EDGES)] / REFERENCE + PSEUDOCOUNT
    scores = jnp.log(density / density[..., -1:]).clip(-LIMIT, LIMIT)
    apart = abs(separations(distogram.shape[1])) >= CLOSEST
    return (scores * apart[..., None]).swapaxes(2, 3)


def distance_bins(
    betas: Float[Array, "batch residue 3"],
) -> Float[Array, "batch residue near_bin residue"]:
    """One-hot, and all zero beyond 16 angstroms."""
    bins = jnp.digitize(distances(betas), EDGES)
    return jax.nn.one_hot(bins, len(EDGES), dtype=betas.dtype, axis=2)


class Objective(NamedTuple):
    scores: Float[Array, "batch query template"]
    options: crf.Options
    potential: Float[Array, "batch query bin query"]
    """Already divided by the weight of the singleton score."""
    bins: Float[Array, "batch template bin template"]

    def field(self, matches: Array) -> Float[Array, "batch query template"]:
        return contact_field(self.potential, self.bins, matches)

    def selection_score(self, matches: Array, field: Array) -> Float[Array, " batch"]:
        """The objective, with a bonus for the potential of each match; `field` is `matches`'s."""
        pairwise = (matches * field).sum((1, 2)) / 2
        singleton = crf.alignment_score(self.scores, matches, **self.options)
        return singleton + pairwise * (1 + PER_MATCH_WEIGHT / matches.sum((1, 2)).clip(1))


def better(best: crf.Decoded, other: crf.Decoded) -> crf.Decoded:
    wins = other.score > best.score
    matches = jnp.where(wins[:, None, None], other.matches, best.matches)
    return crf.Decoded(jnp.where(wins, other.score, best.score), matches)


def admm(objective: Objective, starts: Float[Array, "start batch query template"]) -> crf.Decoded:
    """The best alignment seen from any start, by the selection score.

    Two copies of the alignment take turns at being the best answer to the other's field, while
    multipliers and a penalty draw them together.
    """
    halved, options = scaled(objective.scores, objective.options, 0.5)
    starts = starts.astype(jnp.result_type(objective.scores, objective.potential, objective.bins))

    def seen(best: crf.Decoded, matches: Array) -> tuple[crf.Decoded, Array]:
        field = objective.field(matches)
        return better(best, crf.Decoded(objective.selection_score(matches, field), matches)), field

    def answer(other: Array, field: Array, multipliers: Array) -> Array:
        pull = PENALTY * (other - 0.5)
        return crf.viterbi(halved + field / 2 + multipliers + pull, **options).matches

    def one_round(state: tuple) -> tuple:
        rounds, agreed, best, z, field, multipliers = state
        y = answer(z, field, -multipliers)
        improved, field = seen(best, y)
        z = answer(y, field, multipliers)
        improved, field = seen(improved, z)
        # A pair that has agreed is done, however long the others in its batch go on.
        best = better(best, improved._replace(score=jnp.where(agreed, -jnp.inf, improved.score)))
        agreed |= (z == y).all((1, 2))
        return rounds + 1, agreed, best, z, field, multipliers - PENALTY * (z - y)

    def from_start(best: crf.Decoded, start: Array) -> tuple[crf.Decoded, None]:
        best, field = seen(best, start)
        state = 0, jnp.zeros(len(start), bool), best, start, field, jnp.zeros_like(start)
        return jax.lax.while_loop(lambda s: (s[0] < ROUNDS) & ~s[1].all(), one_round, state)[
            2
        ], None

    nothing = crf.Decoded(jnp.full(starts.shape[1], -jnp.inf), starts[0])
    return jax.lax.scan(from_start, nothing, starts)[0]


def four_starts(scores: Array, options: crf.Options) -> Float[Array, "4 batch query template"]:
    """Viterbi, MaxAcc and two samples, in place of the paper's four networks."""

    def drawn(key: Array) -> Array:
        return crf.sample(key, scores, **options)

    decoded = [decode(scores, **options).matches for decode in (crf.viterbi, crf.max_accuracy)]
    return jnp.concatenate(
        [jnp.stack(decoded), jax.lax.map(drawn, jax.random.split(jax.random.key(0)))]
    )
