"""The public operations. `scores` is [*batch, query, template]; the keywords are `Options`."""

from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec, TypeVar, Unpack, cast

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, Float, PRNGKeyArray

from jaxthread.crf import derivatives
from jaxthread.crf.execution import over_batch
from jaxthread.crf.lattice import Lattice
from jaxthread.crf.options import TRANSITIONS, Options, Problem, affine_gaps, as_float, pose
from jaxthread.crf.paths import largest_score, path_score, trace
from jaxthread.crf.posterior import NEEDED_STATES

P = ParamSpec("P")
T = TypeVar("T")

# Below this share of the best score, a temperature is lost in float32's rounding of that score.
COLDEST = 1e-7


class Decoded(NamedTuple):
    score: Float[Array, "*batch"]
    matches: Float[Array, "*batch query template"]


def compiled(function: Callable[P, T]) -> Callable[P, T]:
    return cast(Callable[P, T], jax.jit(function, static_argnames="ends"))


def with_gradient(function: Callable[[Any], Array], at: T) -> tuple[Array, T]:
    """Each pair's value, and its gradient for that pair's own inputs."""
    values, pull_back = jax.vjp(function, at)
    return values, pull_back(jnp.ones_like(values))[0]


def score_fields(lattices: Lattice) -> dict[str, Array]:
    return {
        n: field
        for n, field in lattices._asdict().items()
        if n in NEEDED_STATES and field is not None
    }


def traced(problem: Problem, *keys: PRNGKeyArray) -> Array:
    partners = over_batch(trace, lax.stop_gradient(problem.lattices), *keys)
    return partners[..., None] == jnp.arange(problem.lattices.matches.shape[-1])


@compiled
def log_partition(scores: ArrayLike, **options: Unpack[Options]) -> Float[Array, "*batch"]:
    """log Z, where Z is the sum of `exp(score)` over all alignments (Wu and Xu, 2021).

    >>> round(float(log_partition(jnp.zeros((3, 4)))), 4)
    3.3107
    """
    problem = pose(scores, options)
    return problem.per_pair(derivatives.log_partition(problem.lattices))


@compiled
def alignment_score(
    scores: ArrayLike, matches: ArrayLike, **options: Unpack[Options]
) -> Float[Array, "*batch"]:
    """The emissions and transitions along the path of `matches` (0 or 1, shaped as `scores`).

    Minus infinity if the matches cross, share a residue or break a constraint.

    >>> float(alignment_score(jnp.ones((3, 3)), jnp.eye(3)))
    4.0
    """
    problem = pose(scores, options)
    return problem.per_pair(jax.vmap(path_score)(problem.lattices, problem.on_lattice(matches)))


@compiled
def log_probability(
    scores: ArrayLike, matches: ArrayLike, **options: Unpack[Options]
) -> Float[Array, "*batch"]:
    """`alignment_score - log_partition`, whose negative is the maximum-likelihood loss."""
    score = alignment_score(scores, matches, **options)
    return jnp.where(score == -jnp.inf, -jnp.inf, score - log_partition(scores, **options))


@compiled
def marginals(
    scores: ArrayLike, **options: Unpack[Options]
) -> Float[Array, "*batch query template"]:
    """The probability that each pair of residues is matched, which is the gradient of log Z.

    >>> marginals(9 * jnp.eye(2)).round(2).tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """
    return with_gradient(lambda scores: log_partition(scores, **options), as_float(scores))[1]


@compiled
def state_marginals(
    scores: ArrayLike, **options: Unpack[Options]
) -> Float[Array, "*batch query template 3"]:
    """The probabilities of M, X and Y at each cell."""
    scores, gaps = as_float(scores), options.get("gaps")

    def total(emissions: tuple[Array, Array]) -> Array:
        with_gaps: Options = {**options, "gaps": emissions[1]}
        return log_partition(emissions[0], **with_gaps)

    gaps = jnp.zeros((*scores.shape, 2), scores.dtype) + (0 if gaps is None else gaps)
    matched, skipped = with_gradient(total, (scores, gaps))[1]
    return jnp.concatenate([matched[..., None], skipped], -1)


@compiled
def expected_transitions(
    scores: ArrayLike, **options: Unpack[Options]
) -> Float[Array, "*batch 3 3"]:
    """How many times an alignment takes each transition, on average."""
    scores = as_float(scores)

    def total(table: Array) -> Array:
        with_table: Options = {**options, "transitions": table}
        return log_partition(scores, **with_table)

    table = jnp.asarray(options.get("transitions", TRANSITIONS))
    return with_gradient(total, jnp.zeros_like(scores, shape=(*scores.shape[:-2], 3, 3)) + table)[1]


@compiled
def entropy(scores: ArrayLike, **options: Unpack[Options]) -> Float[Array, "*batch"]:
    """The entropy of the distribution over alignments, in nats: log Z less the mean score."""
    problem = pose(scores, options)
    fields = score_fields(problem.lattices)
    log_z, usage = with_gradient(
        lambda fields: derivatives.log_partition(problem.lattices._replace(**fields)), fields
    )
    mean = sum(
        lax.collapse(usage[name] * jnp.where(usage[name] > 0, field, 0), 1).sum(1)
        for name, field in fields.items()
    )
    return problem.per_pair(jnp.where(log_z == -jnp.inf, 0, log_z - mean))


@compiled
def sample(
    key: PRNGKeyArray, scores: ArrayLike, **options: Unpack[Options]
) -> Float[Array, "*batch query template"]:
    """One alignment for each pair, drawn exactly. For several, `vmap` over keys."""
    problem = pose(scores, options)
    return problem.off_lattice(traced(problem, jax.random.split(key, len(problem.inside))))


@compiled
def viterbi(scores: ArrayLike, **options: Unpack[Options]) -> Decoded:
    """The best alignment. The gradient of its score is its matches.

    >>> viterbi(jnp.array([[0.0, 3, 0], [0, 0, 3]])).matches.tolist()
    [[0.0, 1.0, 0.0], [0.0, 0.0, 1.0]]
    """
    problem = pose(scores, options)
    matched = traced(problem)
    score = jax.vmap(path_score)(problem.lattices, matched)
    return Decoded(problem.per_pair(score), problem.off_lattice(matched))


@compiled
def smoothed_viterbi(
    scores: ArrayLike, temperature: ArrayLike = 1.0, **options: Unpack[Options]
) -> Decoded:
    """`t * log Z` with every score divided by t, and its gradient (Mensch and Blondel, 2018).

    Both tend to `viterbi` as the temperature t, which broadcasts to [*batch], falls to 0.
    """

    def smooth_maximum(scores: Array) -> Array:
        problem = pose(scores, options)
        lattices = problem.lattices
        size = over_batch(largest_score, lax.stop_gradient(lattices))
        asked = jnp.broadcast_to(jnp.asarray(temperature, scores.dtype), scores.shape[:-2]).ravel()
        t = jnp.maximum(asked, COLDEST * jnp.maximum(size, 1e-3))

        def cooled(field: Array, t: Array) -> Array:
            # Hopeless scores stay out of the division, or their gradient for t would be 0 x inf.
            possible = field > -1e9 * t
            return jnp.where(possible, jnp.where(possible, field, 0) / t, -jnp.inf)

        fields = {
            name: jax.vmap(cooled)(field, t) for name, field in score_fields(lattices).items()
        }
        log_z = derivatives.log_partition(lattices._replace(**fields))
        empty = log_z == -jnp.inf
        return problem.per_pair(jnp.where(empty, -jnp.inf, t * jnp.where(empty, 0, log_z)))

    return Decoded(*with_gradient(smooth_maximum, as_float(scores)))


@compiled
def straight_through(
    scores: ArrayLike, temperature: ArrayLike = 1.0, **options: Unpack[Options]
) -> Float[Array, "*batch query template"]:
    """`viterbi`'s matches, with the derivatives of `smoothed_viterbi`'s."""
    soft = smoothed_viterbi(scores, temperature, **options).matches
    return viterbi(scores, **options).matches + (soft - lax.stop_gradient(soft))


@compiled
def max_accuracy_path(
    probabilities: ArrayLike, cut: ArrayLike = 0.0, **options: Unpack[Options]
) -> Decoded:
    """The alignment with the greatest sum of `probability - cut`, with free gaps.

    Of the options, only the lengths and the masks apply. No pair of probability 0 is matched.
    """
    probabilities = as_float(probabilities)
    gains = probabilities - jnp.asarray(cut)[..., None, None]
    free: Options = {**options, "transitions": affine_gaps(0.0, 0.0)}
    free.update({"gaps": None, "cell_transitions": None, "ends": "local"})
    return viterbi(jnp.where(probabilities > 0, gains, -jnp.inf), **free)


@compiled
def max_accuracy(scores: ArrayLike, cut: ArrayLike = 0.0, **options: Unpack[Options]) -> Decoded:
    """MaxAcc: `max_accuracy_path` of the marginals. A higher `cut` trades recall for precision."""
    return max_accuracy_path(marginals(scores, **options), cut, **options)
