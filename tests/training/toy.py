"""A small task for the loop's tests. As a program, it is one of two hosts."""

import json
import os
import signal
import sys
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxthread import crf
from jaxthread.nets.resnets import ResNet2D
from train import hosts
from train.loop import Schedule, fit
from train.task import USUAL_SIZE, Source

SCHEDULE = Schedule(12, learning_rate=0.03, save_every=3)
BROKEN = 13


class Scorer(nn.Module):
    blocks: int = 1

    @nn.compact
    def __call__(self, cells):
        x = ResNet2D(self.blocks)(nn.Dense(4)(cells[..., None]), jnp.ones_like(cells))
        return nn.Dense(1)(x)[..., 0]


class Diagonals:
    """Learns to align along a noisy diagonal. One of its examples holds a NaN."""

    def __init__(self, at_checkpoint=lambda: None):
        self.source = Source({6: range(100), 8: range(100, 130)}, self.load, cells=12 * USUAL_SIZE)
        self.loaded, self.at_checkpoint = [], at_checkpoint

    def load(self, items, size, rng):
        self.loaded += items
        cells = np.eye(size) + rng.normal(0, 0.3, (len(items), size, size))
        return np.float32(cells * (np.nan if BROKEN in items else 1))

    def describe(self):
        return {}

    def initialise(self, key):
        return Scorer().init(key, self.source.specimen())

    def loss(self, variables, cells, key):
        scores = Scorer().bind(variables)(cells + 0.1 * jax.random.normal(key, cells.shape))
        return -crf.log_probability(scores, jnp.eye(cells.shape[1])).mean(), {}

    def validate(self, variables):
        self.at_checkpoint()
        return {"validation_bias": float(variables["params"]["Dense_1"]["bias"][0])}


if __name__ == "__main__":
    out, port, process, devices = Path(sys.argv[1]), *map(int, sys.argv[2:5])
    jax.config.update("jax_num_cpu_devices", devices)
    if port:
        hosts.join(f"127.0.0.1:{port}", 2, process)

    def die_once_saved():
        if "die" in sys.argv and any(path.name.isdecimal() for path in (out / "steps").iterdir()):
            os.kill(os.getpid(), signal.SIGKILL)

    task = Diagonals(die_once_saved)
    fit(task, SCHEDULE, out)
    print(json.dumps(len(task.loaded)))
