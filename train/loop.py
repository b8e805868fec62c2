"""The one training loop: optax steps, orbax checkpoints, and resuming."""

import json
import logging
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax
import orbax.checkpoint as ocp
from jaxtyping import Array, PRNGKeyArray

from jaxthread.errors import InputError
from jaxthread.io.text import read_text, write_text

Variables = dict[str, Any]
"""Flax collections. Only "params" is trained."""

TRAINING_ONLY = "training_only"
"""Parameters under this name serve the loss alone, and are not exported."""
WARM_UP = 100

log = logging.getLogger(__name__)


class Task(Protocol):
    """What a network supplies in order to be trained."""

    def describe(self) -> dict[str, Any]:
        """The settings that a resumed run must share, as JSON."""

    def initialise(self, key: PRNGKeyArray) -> Variables: ...

    def batch(self, rng: np.random.Generator) -> Any: ...

    def loss(
        self, variables: Variables, batch: Any, key: PRNGKeyArray
    ) -> tuple[Array, Mapping[str, Array]]: ...

    def validate(self, variables: Variables) -> Mapping[str, float]: ...


@dataclass(frozen=True)
class Schedule:
    steps: int
    learning_rate: float = 2.5e-3
    weight_decay: float = 0.1
    save_every: int = 500
    seed: int = 0

    def rate(self, step: int) -> float:
        """A short rise, a plateau, and a straight fall to zero over the last 70% of the steps."""
        rise = (step + 1) / min(WARM_UP, self.steps / 5)
        return self.learning_rate * min(1.0, rise, (self.steps - step) / (0.7 * self.steps))


def make_optimiser(weight_decay: float) -> optax.GradientTransformation:
    """Muon for the wide matrices and Adam for the rest, at a learning rate of 1."""

    def matrices(params: optax.Params) -> Any:
        return jax.tree.map(
            lambda p: (
                optax.contrib.MuonDimensionNumbers(tuple(range(p.ndim - 1)), p.ndim - 1)
                if p.ndim >= 2 and min(p.shape[-2:]) >= 32
                else None
            ),
            params,
        )

    muon = optax.contrib.muon(
        1.0, weight_decay=weight_decay, consistent_rms=0.2, muon_weight_dimension_numbers=matrices
    )
    return optax.chain(optax.clip_by_global_norm(1.0), muon)


def check_same_run(path: Path, description: dict[str, Any]) -> None:
    if not path.exists():
        write_text(path, json.dumps(description, indent=2))
    elif json.loads(read_text(path)) != json.loads(json.dumps(description)):
        raise InputError(f"{path}: that run has other settings or data; choose another --out")


def fit(task: Task, schedule: Schedule, out: Path) -> Variables:
    """Train until `schedule.steps` steps are done in all, counting those already saved in `out`.

    A step's batch and randomness depend only on the seed and its number, so a run that is killed
    and resumed ends as an unbroken one does.
    """
    check_same_run(out / "run.json", {**task.describe(), "seed": schedule.seed})
    optimiser = make_optimiser(schedule.weight_decay)
    root = jax.random.key(schedule.seed)
    variables = task.initialise(root)
    state = {"variables": variables, "optimiser": jax.jit(optimiser.init)(variables["params"])}

    # The update is compiled apart from the gradient, and so once for all shapes of batch.
    @jax.jit
    def gradient(variables: Variables, batch: Any, step: int) -> tuple[Any, Mapping[str, Array]]:
        key = jax.random.fold_in(root, step)
        return jax.grad(lambda p: task.loss({**variables, "params": p}, batch, key), has_aux=True)(
            variables["params"]
        )

    @jax.jit
    def update(state: dict[str, Any], gradients: Any, rate: float) -> tuple[dict[str, Any], Array]:
        params = state["variables"]["params"]
        changes, moments = optimiser.update(gradients, state["optimiser"], params)
        params = optax.tree.add_scale(params, rate, changes)
        new = {"variables": {**state["variables"], "params": params}, "optimiser": moments}
        finite = jnp.isfinite(optax.tree.norm(gradients))
        return optax.tree.where(finite, new, state), ~finite

    options = ocp.CheckpointManagerOptions(max_to_keep=2, enable_async_checkpointing=False)
    with ocp.CheckpointManager((out / "steps").resolve(), options=options) as manager:
        done = manager.latest_step() or 0
        if done:
            state = manager.restore(done, args=ocp.args.StandardRestore(state))
            log.info("resuming from step %d; %d to go", done, max(0, schedule.steps - done))
        history, started = defaultdict(list), time.perf_counter()
        for step in range(done, schedule.steps):
            batch = task.batch(np.random.default_rng([schedule.seed, step]))
            # Waiting for the last step only now lets it overlap with the making of this batch.
            jax.block_until_ready(state)
            gradients, metrics = gradient(state["variables"], batch, step)
            state, skipped = update(state, gradients, schedule.rate(step))
            for name, value in {**metrics, "skipped": skipped}.items():
                history[name].append(value)
            if (step + 1) % schedule.save_every == 0 or step + 1 == schedule.steps:
                manager.save(step + 1, args=ocp.args.StandardSave(state))
                means = {name: float(np.mean(values)) for name, values in history.items()}
                measured = means | dict(task.validate(state["variables"]))
                record = {"step": step + 1, "seconds": round(time.perf_counter() - started)}
                line = json.dumps(record | {name: round(v, 4) for name, v in measured.items()})
                log.info("%s", line)
                with (out / "metrics.jsonl").open("a") as file:
                    print(line, file=file)
                history.clear()
    result: Variables = state["variables"]
    result["params"].pop(TRAINING_ONLY, None)
    return result
