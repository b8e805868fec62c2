"""Learn a substitution matrix and gap penalties from alignments, by maximum likelihood.

The alignments here are drawn from the CRF under BLOSUM62, so the right answer is known.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from Bio.Align import substitution_matrices

from jaxthread import crf

BLOSUM62 = np.array(substitution_matrices.load("BLOSUM62"))[:20, :20] * np.log(2) / 2  # in nats
TRUTH = {"matrix": jnp.asarray(BLOSUM62), "opening": -3.0, "extension": -0.7}
queries, templates = jax.random.randint(jax.random.key(0), (2, 256, 40), 0, 20)


def model(params):
    matrix = (params["matrix"] + params["matrix"].T) / 2
    scores = jax.nn.one_hot(queries, 20) @ matrix @ jax.nn.one_hot(templates, 20).mT
    transitions = crf.affine_gaps(params["opening"], params["extension"])
    return {"scores": scores, "transitions": transitions, "ends": "global"}


alignments = crf.sample(jax.random.key(1), **model(TRUTH))
optimiser = optax.adam(optax.cosine_decay_schedule(0.2, 80))


@jax.jit
def step(params, state):
    gradient = jax.grad(lambda p: -crf.log_probability(matches=alignments, **model(p)).mean())(
        params
    )
    updates, state = optimiser.update(gradient, state)
    return optax.apply_updates(params, updates), state


params = {"matrix": jnp.zeros((20, 20)), "opening": jnp.float32(-1), "extension": jnp.float32(-1)}
state = optimiser.init(params)
for _ in range(80):
    params, state = step(params, state)

correlation = np.corrcoef(params["matrix"].ravel(), BLOSUM62.ravel())[0, 1]
print(f"correlation with BLOSUM62 {correlation:.2f}, gap opening {params['opening']:.1f}")
