"""The Grain pipeline. A step's batches depend only on the seed and the step's number."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import grain
import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jaxtyping import Float, Int

from jaxthread.features.inputs import stack
from jaxthread.runtime.devices import usable_cores
from train.task import Source

AXIS = "batches"
EPOCHS = 2**32
"""As good as endless. Grain's own endless length overflows in batches of one."""
READING = grain.ReadOptions(num_threads=usable_cores(), prefetch_buffer_size=max(2, usable_cores()))


class Round(NamedTuple):
    """One batch for each device. A step takes as many rounds as its batches need."""

    batches: Any
    numbers: Int[Any, " device"]
    """Each batch's place in the step, which seeds its randomness wherever it runs."""
    shares: Float[Any, " device"]
    """Of the loss. A device that is left over repeats the last batch, with no share."""


def plan(source: Source, batches: int, seed: int) -> grain.MapDataset:
    """For each step, a size and its items. Each size goes through its own shuffled epochs."""

    def of_size(size: int) -> grain.MapDataset:
        epochs = grain.MapDataset.source(source.by_size[size]).shuffle(seed).repeat(EPOCHS)
        return epochs.batch(
            batches * source.count(size),
            batch_fn=lambda items: (size, sorted(items, key=source.kind)),
        )

    steps = [len(items) / source.count(size) for size, items in source.by_size.items()]
    return grain.MapDataset.mix(list(map(of_size, source.by_size)), steps)


def feed(source: Source, batches: int, seed: int, steps: range, mesh: Mesh) -> grain.IterDataset:
    """The rounds of each of `steps`. A host loads only its own devices' batches."""
    local = [i for i, d in enumerate(mesh.devices) if d.process_index == jax.process_index()]
    sharding = NamedSharding(mesh, jax.P(AXIS))

    def load(step: int, planned: tuple[int, Sequence[Any]]) -> list[Round]:
        size, items = planned
        count, rounds = source.count(size), []
        for first in range(0, batches, mesh.size):
            places = first + np.array(local, np.int32)
            numbers = places.clip(max=batches - 1)
            loaded = [
                source.load(
                    items[n * count :][:count], size, np.random.default_rng([seed, step, n])
                )
                for n in numbers
            ]
            ours = Round(stack(loaded), numbers, np.float32(places < batches) / batches)
            rounds.append(jax.make_array_from_process_local_data(sharding, ours))
        return rounds

    every = plan(source, batches, seed).map_with_index(load)
    return every[steps.start : steps.stop].to_iter_dataset(READING)


def specimens(source: Source, mesh: Mesh) -> list[Round]:
    """A round of each size."""
    alone = (replace(source, by_size={size: items}) for size, items in source.by_size.items())
    return [next(iter(feed(one, 1, 0, range(1), mesh)))[0] for one in alone]
