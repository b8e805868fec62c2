"""The compiled training step, data-parallel over a mesh."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import reduce
from typing import Any, Literal, TypedDict

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh, NamedSharding
from jax.typing import ArrayLike
from jaxtyping import Array, PRNGKeyArray

from jaxthread.nets.patches import Triangles
from jaxthread.runtime.devices import usable_cores
from train.feed import AXIS, Round
from train.task import Task, Terms, Variables

Precision = Literal["float32", "bfloat16"]


class State(TypedDict):
    """All that a checkpoint holds."""

    variables: Variables
    optimiser: optax.OptState
    key: Array
    """The raw data of the key from which each batch's is derived."""
    step: Array
    """How many are done, which is also the place in the data."""


def mesh_for(batches: int) -> Mesh:
    """Every device, but on a single host no more than there are batches."""
    devices = sorted(jax.devices(), key=lambda device: (device.process_index, device.id))
    return Mesh(np.array(devices[: batches if jax.process_count() == 1 else None]), (AXIS,))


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


def in_bfloat16(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
    """A Flax interceptor: dense layers, convolutions and triangles compute in bfloat16.

    Their results return to float32, so norms, residual sums, losses and the CRF stay in that.
    """
    if (
        not isinstance(context.module, nn.Dense | nn.Conv | Triangles)
        or context.method_name != "__call__"
    ):
        return call(*args, **kwargs)
    object.__setattr__(context.module, "dtype", jnp.bfloat16)
    return call(*args, **kwargs).astype(jnp.float32)


class Step:
    """The update is compiled apart from the gradient, and so once for all shapes of batch.

    Rounds accumulate in Python: inside a `scan`, XLA's CPU convolutions are several times slower.
    """

    def __init__(self, task: Task, mesh: Mesh, weight_decay: float, precision: Precision) -> None:
        self.task, self.precision = task, precision
        self.optimiser = make_optimiser(weight_decay)
        whole, split = jax.P(), jax.P(AXIS)
        self.gradient = jax.jit(
            jax.shard_map(
                self._gradient,
                mesh=mesh,
                in_specs=(whole, whole, split),
                out_specs=split,
                check_vma=False,
            )
        )
        self.add = jax.jit(optax.tree.add, donate_argnums=0)
        self.update = jax.jit(self._update, out_shardings=NamedSharding(mesh, whole))

    def start(self, variables: Variables, key: PRNGKeyArray) -> State:
        moments = jax.jit(self.optimiser.init)(variables["params"])
        return State(
            variables=variables, optimiser=moments, key=jax.random.key_data(key), step=jnp.int32(0)
        )

    def _gradient(
        self, state: State, frozen: Variables, dealt: Round
    ) -> tuple[optax.Params, Terms]:
        """One device's share of the gradient, and of the loss's terms."""
        batch, number, share = jax.tree.map(lambda a: a[0], dealt)
        key = jax.random.fold_in(jax.random.wrap_key_data(state["key"]), state["step"])

        def loss(params: optax.Params) -> tuple[Array, Terms]:
            variables = state["variables"] | frozen | {"params": params}
            halved = self.precision == "bfloat16"
            with nn.intercept_methods(in_bfloat16) if halved else nullcontext():
                value, terms = self.task.loss(variables, batch, jax.random.fold_in(key, number))
            return value, {"loss": value, **terms}

        found = jax.grad(loss, has_aux=True)(state["variables"]["params"])
        gradients, terms = jax.tree.map(lambda a: share * a[None], found)
        return gradients, terms

    def _update(self, state: State, by_device: Any, rate: ArrayLike) -> tuple[State, Terms]:
        """The devices exchange their sums once. A skipped step changes nothing but the count."""
        gradients, terms = jax.tree.map(lambda a: a.sum(0), by_device)
        params = state["variables"]["params"]
        # The guard's counters are made anew, so a checkpoint holds the optimiser's state alone.
        guard = optax.apply_if_finite(self.optimiser, max_consecutive_errors=1)
        guarded: Any = guard.init(params)
        guarded = guarded._replace(inner_state=state["optimiser"])
        tainted = jax.tree.map(
            lambda g: jnp.where(jnp.isfinite(terms["loss"]), g, jnp.nan), gradients
        )
        changes, guarded = guard.update(tainted, guarded, params)
        variables = state["variables"] | {"params": optax.tree.add_scale(params, rate, changes)}
        new: State = {**state, "variables": variables, "optimiser": guarded.inner_state}
        return new | {"step": state["step"] + 1}, {**terms, "skipped": ~guarded.last_finite}

    def compile(self, state: State, frozen: Variables, specimens: Sequence[Round]) -> None:
        """Every size at once, since compiling one keeps few cores busy."""
        with ThreadPoolExecutor(usable_cores()) as pool:
            lowered = (self.gradient.lower(state, frozen, dealt) for dealt in specimens)
            list(pool.map(lambda program: program.compile(), lowered))

    def __call__(
        self, state: State, frozen: Variables, rounds: Sequence[Round], rate: ArrayLike
    ) -> tuple[State, Terms]:
        sums = reduce(self.add, (self.gradient(state, frozen, dealt) for dealt in rounds))
        advanced: tuple[State, Terms] = self.update(state, sums, rate)
        return advanced
