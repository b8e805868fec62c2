"""A C-alpha trace that fits the restraints, by gradient descent from several starts at once."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from jaxthread.features.geometry import frames
from jaxthread.modelling.superposition import superposed
from jaxthread.nets.contacts import distances, separations
from jaxthread.nets.restraints import Restraints
from jaxthread.runtime.programs import kept
from jaxthread.values.alignment import Alignment

T = TypeVar("T")

STEPS = 200
CLEARANCE = 4.4
"""How near two C-alphas that are not bonded may come, in angstroms."""
NEXT_BUT_ONE = (5.2, 7.2)
PARTNERS = 12
"""A residue's restraints are far from independent, so all of them count as this many."""
USUAL_LENGTH = 200
"""In a longer protein the further pairs say little, so they do not dilute the near ones."""
DIRECTION_WEIGHT = 0.5
DISULFIDE_SPAN = 6.2


class Links(NamedTuple):
    """What holds a body together, besides its restraints."""

    bonds: Float[Any, " residue-1"]
    """The length of each; 0 where the chain leaves the body, and in the padding."""
    partners: Int[Any, " residue"]
    """Across a disulfide. A residue with none is its own."""
    mask: Float[Any, " residue"]


def descend(
    energy: Callable[[T, Array], Array], start: T, steps: int, rates: tuple[float, float]
) -> T:
    """Adam, whose step falls from the first rate to the last. `energy` is told the progress."""
    first, last = rates
    optimiser = optax.adam(optax.exponential_decay(first, steps, last / first), b1=0.85, b2=0.95)

    def step(state: tuple[T, optax.OptState], progress: Array) -> tuple[tuple, None]:
        changes, moments = optimiser.update(jax.grad(energy)(state[0], progress), state[1])
        return (optax.apply_updates(state[0], changes), moments), None

    found: T = jax.lax.scan(step, (start, optimiser.init(start)), jnp.linspace(0, 1, steps))[0][0]
    return found


def trace_energy(
    trace: Float[Array, "residue 3"],
    restraints: Restraints,
    links: Links,
    progress: Array | float,
) -> Array:
    """Early on the wells are wide and the chain may pass through itself."""
    (bonds, partners, mask), joined = links, links.bonds > 0
    apart, lengths = abs(separations(len(trace))), distances(trace)
    counted = mask[:, None] * mask * (apart > 1)
    misfit = (lengths - restraints.centres) / (restraints.scales + 2 * (1 - progress) ** 3)
    fit = (counted * jnp.log1p(misfit**2)).sum()

    # The sum over j of `direction . (x[j] - x[i]) / length` is one matrix product.
    pulls = restraints.directions * (counted / (lengths + 1))[:, None]
    pulled = pulls.reshape(-1, len(trace)) @ jnp.column_stack([trace, jnp.ones_like(mask)])
    pulled = pulled.reshape(-1, 3, 4)
    inner = jnp.arange(len(trace)).clip(1, mask.sum().astype(int) - 2)
    fit -= (
        DIRECTION_WEIGHT
        * (frames(trace)[inner] * (pulled[..., :3] - pulled[..., 3:] * trace[:, None])).sum()
    )

    def steps(k: int) -> Array:
        return jnp.sqrt(((trace[k:] - trace[:-k]) ** 2).sum(1) + 1e-6)

    strain = (joined * (steps(1) - bonds) ** 2).sum()
    strain += (joined[1:] * joined[:-1] * (steps(2) - steps(2).clip(*NEXT_BUT_ONE)) ** 2).sum() / 3
    clashes = (counted * jax.nn.relu(CLEARANCE - lengths) ** 2).sum()
    spans = jnp.sqrt(((trace - trace[partners]) ** 2).sum(1) + 1e-6)
    ties = 10 * jnp.log1p(jax.nn.relu(spans - DISULFIDE_SPAN) ** 2).sum()
    fit *= PARTNERS / mask.sum().clip(max=USUAL_LENGTH)
    return fit + ties + (1 + 30 * progress**2) * strain + 5 * progress**2 * clashes


@kept()
def fold(
    starts: Float[Array, "start residue 3"], restraints: Restraints, links: Links
) -> Float[Array, "residue 3"]:
    """The trace of lowest energy."""

    def total(traces: Array, progress: Array | float) -> Array:
        return jax.vmap(lambda trace: trace_energy(trace, restraints, links, progress))(traces)

    traces = descend(
        lambda traces, progress: total(traces, progress).sum(), starts, STEPS, (1.2, 0.02)
    )
    return traces[total(traces, 1.0).argmin()]


def starting_traces(
    alignments: Sequence[Alignment], centres: Float[np.ndarray, "residue residue"], seed: int
) -> Float[np.ndarray, "2 residue 3"]:
    """The templates' conformations, set into the shape that best fits the distances.

    Distances cannot tell that shape from its mirror image, so each is a start.
    """
    from scipy.linalg import eigh  # slow to import, and only models need it

    squares = centres.astype(float) ** 2
    products = (squares.mean(0) + squares.mean(1)[:, None] - squares - squares.mean()) / 2
    products = np.pad(products, (0, max(0, 3 - len(products))))
    values, vectors = eigh(products, subset_by_index=[len(products) - 3, len(products) - 1])
    shape = (vectors * np.sqrt(values.clip(0)))[: len(centres)]
    starts = np.array([shape, -shape])
    for start, outline in zip(starts, starts.copy(), strict=True):
        for alignment in reversed([a for a in alignments if len(a.pairs)]):
            rows, columns = alignment.pairs.T
            copied = alignment.template.alpha_carbons[columns]
            start[rows] = superposed(copied, copied, outline[rows], alignment.confidence)
    return starts + np.random.default_rng(seed).normal(0, 0.2, starts.shape)
