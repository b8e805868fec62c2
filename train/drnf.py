"""Training DRNF: the likelihood of the reference alignment, and a few side tasks."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, PRNGKeyArray

from jaxthread import crf
from jaxthread.errors import InputError
from jaxthread.features.inputs import stack
from jaxthread.nets.contacts import may_touch, observed_contacts
from jaxthread.nets.drnf import Drnf, DrnfConfig, Encoded, residue_mask
from train.batches import Batches, Example, Labels, batch_size
from train.dataset import Dataset
from train.embeddings import digest
from train.loop import Variables

PRESETS = {
    "shipped": DrnfConfig(),
    "paper": DrnfConfig(width=256, blocks=6, rounds=0, pair_width=96, pair_blocks=20),
    "tiny": DrnfConfig(16, 2, 16, 1, 1, 8, rounds=1, pair_width=4, pair_blocks=1),
}
LOSS_WEIGHTS = {
    "likelihood": 1.0,
    "product_likelihood": 0.25,
    "missed": 1.0,
    "ranking": 0.1,
    "contacts": 2.0,
    "properties": 0.1,
}
PAIRS_PER_NEGATIVE = 4


def property_loss(chain: Encoded, labels: Labels) -> Array:
    def one(logits: Array, classes: Array) -> Array:
        target = jax.nn.one_hot(classes - 1, logits.shape[-1])
        return -(target * jax.nn.log_softmax(logits)).sum() / (target.sum() + 100)

    return one(chain.secondary_structure, labels.secondary_structure) + one(
        chain.burial, labels.burial
    )


class DrnfTask:
    def __init__(self, data: Dataset, config: DrnfConfig, max_length: int) -> None:
        training, validation = (
            [pair for pair in data.pairs[part] if max(pair.lengths()) <= max_length]
            for part in ("train", "val")
        )
        if not training:
            raise InputError(
                f"no training pair has at most {max_length} residues: raise --max-length"
            )
        data.embed(training + validation)
        self.data, self.model, self.training = data, Drnf(config), training
        self.batches, self.validation = Batches(data, training), Batches(data, validation)
        self.recalls = jax.jit(self._recalls)

    def describe(self) -> dict[str, Any]:
        pairs = digest(repr(self.training).encode())
        return {
            "drnf": asdict(self.model.config),
            "pairs": pairs,
            "features": self.data.store.folder.name,
        }

    def batch(self, rng: np.random.Generator) -> Example:
        return self.batches.draw(rng)

    def initialise(self, key: PRNGKeyArray) -> Variables:
        batch = self.batch(np.random.default_rng(0))
        variables = dict(jax.jit(self.model.init)(key, batch.query, batch.template))
        sample = self.training[:: max(1, len(self.training) // 200)]
        sequences = [self.data.domains[pair.query].protein.sequence for pair in sample]
        hidden = np.concatenate([self.data.store[s].hidden for s in sequences], dtype=np.float32)
        statistics = {"mean": hidden.mean(0), "spread": hidden.std(0) + 1e-3}
        return variables | {"statistics": {"evidence": jax.device_put(statistics)}}

    def loss(
        self, variables: Variables, batch: Example, key: PRNGKeyArray
    ) -> tuple[Array, Mapping[str, Array]]:
        model = self.model.bind(variables, rngs={"dropout": key})
        query, template = model.encode_query(batch.query), model.encode_template(batch.template)
        # The first few queries also meet the next pair's template, which has mostly another fold.
        count = len(batch.matches)
        extra = max(1, count // PAIRS_PER_NEGATIVE)
        scored = model.score(
            jax.tree.map(lambda a: jnp.concatenate([a, a[:extra]]), query),
            jax.tree.map(lambda a: jnp.concatenate([a, a[1 : extra + 1]]), template),
        )
        unrelated = batch.fold[:extra] != batch.fold[1 : extra + 1]
        ranking = jax.nn.softplus(-scored.relatedness[:count]).mean()
        ranking += (jax.nn.softplus(scored.relatedness[count:]) * unrelated).mean()

        lengths: crf.Options = {
            "query_lengths": query.chain.length,
            "template_lengths": template.chain.length,
        }
        options: crf.Options = {
            **scored.options,
            **lengths,
            "gaps": jnp.asarray(scored.options["gaps"])[:count],
        }
        size = batch.matches.sum((1, 2))

        def surprise(scores: Array, options: crf.Options) -> Array:
            return -(crf.log_probability(scores[:count], batch.matches, **options) / size).mean()

        mask = residue_mask(query.chain.length, batch.matches.shape[1])
        touching = may_touch(mask)
        contacts = optax.sigmoid_binary_cross_entropy(
            query.contact_logits, observed_contacts(batch.query_atoms, mask)
        )
        terms = {
            "likelihood": surprise(scored.scores, options),
            "product_likelihood": surprise(scored.products, lengths),
            "missed": 1 - ((scored.marginals[:count] * batch.matches).sum((1, 2)) / size).mean(),
            "ranking": ranking,
            "contacts": (contacts * touching).sum() / (contacts.shape[2] * touching.sum() + 1),
            "properties": property_loss(query.chain, batch.labels[0])
            + property_loss(template.chain, batch.labels[1]),
        }
        loss = jnp.asarray(sum(LOSS_WEIGHTS[name] * term for name, term in terms.items()))
        return loss, {"loss": loss, **terms}

    def _recalls(self, variables: Variables, batch: Example) -> Array:
        scored = self.model.bind(variables)(batch.query, batch.template)
        found = crf.max_accuracy_path(scored.marginals).matches
        return (found * batch.matches).sum((1, 2)) / batch.matches.sum((1, 2))

    def validate(self, variables: Variables) -> Mapping[str, float]:
        recalls = []
        for size, pairs in self.validation.groups.items():
            for start in range(0, len(pairs), batch_size(size)):
                examples = [
                    self.validation.example(p, size)
                    for p in pairs[start : start + batch_size(size)]
                ]
                filled = examples + examples[:1] * (batch_size(size) - len(examples))
                recalls += self.recalls(variables, stack(filled))[: len(examples)].tolist()
        return {"validation_recall": float(np.mean(recalls))} if recalls else {}
