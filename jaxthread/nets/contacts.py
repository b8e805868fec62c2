"""Contacts on both sides, and how well an alignment maps the query's onto the template's."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxthread.features.shape import distances
from jaxthread.nets.resnets import small_dense

ALPHA, BETA = range(2)
SHELLS = ((BETA, 8.5), (BETA, 6.0), (BETA, 12.0), (ALPHA, 6.0), (ALPHA, 9.0))
"""The atom and the radius, in angstroms, of each kind of contact. The first is the usual kind."""
CLOSEST = 3
"""Residues nearer than this along the chain always touch, so they count as no contact."""
SEPARATION_EDGES = np.array([4, 5, 6, 8, 12, 24, 48])


def separations(size: int) -> Array:
    return jnp.arange(size) - jnp.arange(size)[:, None]


def may_touch(mask: Float[Array, "batch residue"]) -> Float[Array, "batch residue 1 residue"]:
    apart = abs(separations(mask.shape[1])) >= CLOSEST
    return (mask[:, :, None] * mask[:, None] * apart)[:, :, None]


def separation_classes(size: int) -> Float[Array, "residue residue class"]:
    bins = (abs(separations(size))[..., None] >= SEPARATION_EDGES).sum(-1)
    return jax.nn.one_hot(bins, len(SEPARATION_EDGES) + 1, dtype=jnp.float32)


def observed_contacts(
    atoms: Float[Array, "batch residue 2 3"], mask: Float[Array, "batch residue"]
) -> Float[Array, "batch residue shell residue"]:
    by_atom = [distances(atoms[:, :, atom]) for atom in (ALPHA, BETA)]
    soft = [jax.nn.sigmoid((radius - by_atom[atom]) * 12 / radius) for atom, radius in SHELLS]
    return jnp.stack(soft, axis=2) * may_touch(mask)


class ContactHead(nn.Module):
    """From attention maps: each shell's logit, then the worth of finding the pair in that shell."""

    width: int

    @nn.compact
    def __call__(
        self, attention: Float[Array, "batch residue residue projection"]
    ) -> Float[Array, "batch residue 2*shell residue"]:
        apart = separation_classes(attention.shape[1])
        apart = jnp.broadcast_to(apart, (len(attention), *apart.shape))
        h = nn.relu(nn.Dense(self.width, use_bias=False)(jnp.concatenate([attention, apart], -1)))
        return small_dense(2 * len(SHELLS))(h).swapaxes(2, 3)


def one_sided_field(
    worth: Float[Array, "batch query shell query"],
    contacts: Float[Array, "batch template shell template"],
    matches: Float[Array, "batch query template"],
    sign: int,
) -> Float[Array, "batch query template"]:
    """What matching i to j gains from the soft matches (k, l) after it, or with -1 before it.

    That is the sum over shells of `worth[i, k] * matches[k, l] * contacts[j, l]`.
    """
    batch, rows, columns = matches.shape
    query = worth * (sign * separations(rows) > 0)[:, None]
    template = contacts * (sign * separations(columns) > 0)[:, None]
    reached = (query.reshape(batch, -1, rows) @ matches).reshape(batch, rows, -1)
    return jnp.einsum("bik,bjk->bij", reached, template.reshape(batch, columns, -1))


def contact_field(worth: Array, contacts: Array, matches: Array) -> Array:
    """Both sides. Taking them apart leaves out the matches that would cross (i, j)."""
    after, before = (one_sided_field(worth, contacts, matches, sign) for sign in (1, -1))
    return after + before
