"""Optimise a sequence by gradient, through ESM-2, DRNF and the CRF, to fit a structure.

The sequence is soft: a distribution over amino acids at each position. The loss is the share of its
residues that the CRF does not place on the template's diagonal. This shows that the gradients are
there; it is no method of protein design.
"""

from pathlib import Path

import jax
import jax.numpy as jnp
import optax
from jaxthread.features.language import LanguageModel

from jaxthread.features.inputs import soft_query_inputs, stack, template_inputs
from jaxthread.io.locations import SHIPPED
from jaxthread.io.structure import read_template
from jaxthread.io.weights import read_weights
from jaxthread.nets.drnf import Drnf
from jaxthread.values.proteins import AMINO_ACIDS

weights = read_weights(SHIPPED)
config, variables = weights.network("drnf")
language = LanguageModel(weights.language)
template = read_template(Path(__file__).parent / "templates/1A8O.pdb.gz")
((_, embedding),) = language.embed([template.sequence])
target = stack([template_inputs(template, embedding, len(template))])


@jax.jit
def misplaced(query):
    marginals = Drnf(config).apply(variables, query, target).marginals[0]
    return 1 - jnp.diag(marginals).mean()


def loss(logits):
    return misplaced(soft_query_inputs(jax.nn.softmax(logits)[None], language, weights.projection))


optimiser = optax.adam(0.5)
logits = jax.random.normal(jax.random.key(0), (len(template), len(AMINO_ACIDS)))
state, losses = optimiser.init(logits), []
for _ in range(10):
    value, gradient = jax.value_and_grad(loss)(logits)
    updates, state = optimiser.update(gradient, state)
    logits = optax.apply_updates(logits, updates)
    losses.append(float(value))

print(f"misplaced: {losses[0]:.2f} at first, {losses[-1]:.2f} at last")
print("".join(AMINO_ACIDS[i] for i in logits.argmax(1)))
