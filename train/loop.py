"""The one training loop: steps on every device, asynchronous checkpoints, and resuming."""

import logging
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import orbax.checkpoint as ocp
from jax.sharding import Mesh, NamedSharding
from jaxtyping import Array

from train.feed import feed, specimens
from train.metrics import Metrics
from train.runs import settle
from train.step import Precision, State, Step, mesh_for
from train.task import FROZEN, TRAINING_ONLY, Task, Variables

BATCHES = 8
WARM_UP = 100

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Schedule:
    steps: int
    learning_rate: float = 2.5e-3
    weight_decay: float = 0.1
    save_every: int = 500
    seed: int = 0
    batches: int | None = None
    """In each step. A resumed run keeps its own; a new one has `BATCHES`, or one a device."""
    cells: int | None = None
    """In each batch. The default is the task's."""
    precision: Precision | None = None
    """The default is bfloat16 on an accelerator, and float32 on a CPU, where that is faster."""

    def rate(self, step: int) -> Array:
        """A short rise, a plateau, and a straight fall to zero over the last 70% of the steps."""
        rise, fall = min(WARM_UP, self.steps / 5), 0.7 * self.steps
        shares = [
            optax.linear_schedule(1 / rise, 1 + 1 / rise, rise),
            optax.linear_schedule(1, 0, fall, self.steps - fall),
        ]
        return self.learning_rate * jnp.minimum(*(share(step) for share in shares))


def replicated(arrays: Any, mesh: Mesh) -> Any:
    """Every host must give the same arrays."""
    whole = NamedSharding(mesh, jax.P())
    return jax.make_array_from_process_local_data(whole, jax.tree.map(np.asarray, arrays))


def restored(manager: ocp.CheckpointManager, like: State, mesh: Mesh) -> State:
    """The last checkpoint, on the devices of `like`, however many wrote it."""
    done = manager.latest_step()
    held = {name: v for name, v in like.items() if name in manager.item_metadata(done).tree}
    state: State = {**like, **manager.restore(done, args=ocp.args.StandardRestore(held))}
    return state | {"step": replicated(np.int32(done), mesh)}


def fit(task: Task, schedule: Schedule, out: Path, mesh: Mesh | None = None) -> Variables:
    """Train until `schedule.steps` steps are done in all, counting those already saved in `out`.

    The result does not depend on the devices, but for rounding, nor on whether the run was killed.
    """
    asked = {"seed": schedule.seed, "batches": schedule.batches, "cells": schedule.cells}
    defaults = {"batches": max(BATCHES, jax.device_count()), "cells": task.source.cells}
    run = settle(out / "run.json", asked, defaults, task.describe())
    source = replace(task.source, cells=run.get("cells", task.source.cells))
    batches = run.get("batches", 1)
    mesh = mesh or mesh_for(batches)
    log.info("%d batches a step, on %d of %d devices", batches, mesh.size, jax.device_count())
    precision = schedule.precision or ("float32" if jax.default_backend() == "cpu" else "bfloat16")
    advance, key = Step(task, mesh, schedule.weight_decay, precision), jax.random.key(schedule.seed)
    variables = task.initialise(key)
    frozen = replicated({FROZEN: variables.pop(FROZEN, {})}, mesh)
    state: State = replicated(advance.start(variables, key), mesh)

    options = ocp.CheckpointManagerOptions(max_to_keep=2, cleanup_tmp_directories=True)
    with ocp.CheckpointManager(
        (out / "steps").resolve(), options=options, item_handlers=ocp.StandardCheckpointHandler()
    ) as manager:
        if done := manager.latest_step() or 0:
            state = restored(manager, state, mesh)
            log.info("resuming from step %d; %d to go", done, max(0, schedule.steps - done))
        if done < schedule.steps:
            advance.compile(state, frozen, specimens(source, mesh))
        steps = feed(source, batches, schedule.seed, range(done, schedule.steps), mesh)
        with closing(Metrics(out, done)) as metrics:
            for step, rounds in enumerate(steps, done + 1):
                state, terms = advance(state, frozen, rounds, schedule.rate(step - 1))
                metrics.add(step, terms)
                if step % schedule.save_every == 0 or step == schedule.steps:
                    local = jax.tree.map(
                        lambda a: a.addressable_data(0), state["variables"] | frozen
                    )
                    metrics.report(step, task.validate(local))
                    manager.save(step, args=ocp.args.StandardSave(state))
    result: Variables = jax.device_get(state["variables"])
    result["params"].pop(TRAINING_ONLY, None)
    return result
