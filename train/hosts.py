"""Several processes that train together and share a file system."""

import os
from collections.abc import Callable, Iterable

import jax
from jax.experimental.multihost_utils import sync_global_devices

from jaxthread.runtime.devices import usable_cores
from jaxthread.values.errors import InputError

LOOPBACK = ("localhost", "127.0.0.1", "[::1]")


def one_device_a_core() -> None:
    """XLA runs much of a step on one core, so a CPU trains faster as several devices."""
    if "JAX_NUM_CPU_DEVICES" not in os.environ and "device_count" not in os.getenv("XLA_FLAGS", ""):
        jax.config.update("jax_num_cpu_devices", 1 << usable_cores().bit_length() - 1)


def join(coordinator: str | None, processes: int | None, process: int | None) -> None:
    """With "auto", JAX asks the cluster: Cloud TPU, Slurm, Open MPI or Kubernetes."""
    if coordinator == "auto":
        jax.distributed.initialize()
    elif coordinator or processes or process:
        if not coordinator or process is None or not 0 <= process < (processes or 0):
            raise InputError("give --coordinator HOST:PORT, --processes N and a --process below N")
        # JAX would listen on every interface, even for processes that are all on this machine.
        bound = coordinator if coordinator.rpartition(":")[0] in LOOPBACK else None
        jax.distributed.initialize(coordinator, processes, process, coordinator_bind_address=bound)


def is_first() -> bool:
    return jax.process_index() == 0


def wait_for_all() -> None:
    if jax.process_count() > 1:
        sync_global_devices("jaxthread")


def share_out(fill: Callable[[list[str]], None], sequences: Iterable[str]) -> None:
    """Each host makes the files for its share, and returns when all are made."""
    fill(sorted(set(sequences))[jax.process_index() :: jax.process_count()])
    wait_for_all()
