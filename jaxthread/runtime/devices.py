"""Spreading independent jobs over the devices of one machine, and over a CPU's cores."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import cycle
from typing import Any, Generic, TypeVar

import jax

T = TypeVar("T")
R = TypeVar("R")

MOST_THREADS = 8

worker = threading.local()


class Replicated(Generic[T]):
    """Arrays that are copied to a device when a job there first needs them."""

    def __init__(self, arrays: T) -> None:
        self.arrays, self.copies = arrays, dict[Any, T]()

    def here(self) -> T:
        device = getattr(worker, "device", None) or jax.local_devices()[0]
        if device not in self.copies:
            self.copies[device] = jax.device_put(self.arrays, device)
        return self.copies[device]


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MOST_THREADS)


def spread(job: Callable[[T], R], items: Iterable[T], small: bool = True) -> Iterator[R]:
    """`map`, with each job on the device whose `Replicated` arrays it reads.

    XLA runs a small computation on one core, so on a CPU several `small` jobs run at once. Large
    ones take turns, which bounds the memory.
    """
    devices = jax.local_devices()
    threads = len(devices)
    if jax.default_backend() == "cpu":
        threads = usable_cores() if small else 1
    turns = cycle(devices)

    def take_a_device() -> None:
        worker.device = next(turns)

    with ThreadPoolExecutor(threads, initializer=take_a_device) as pool:
        running: deque[Future[R]] = deque()
        for item in items:
            running.append(pool.submit(job, item))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
