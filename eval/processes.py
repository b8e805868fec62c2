"""Timing a process of its own, and the inputs that such processes are given."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxthread.io.structure import read_template, structure_files
from jaxthread.values.proteins import Template

ROOT = Path(__file__).parents[1]
TEMPLATES = ROOT / "examples/templates"
PYTHON = sys.executable


class Measured(NamedTuple):
    seconds: float
    gigabytes: float
    output: bytes


def measure(arguments: Sequence[object], compiled: Path | None = None) -> Measured:
    """`compiled` is the process's cache of compiled code, if it is to have one."""
    environment = {k: v for k, v in os.environ.items() if k != "JAX_COMPILATION_CACHE_DIR"}
    if compiled:
        environment["JAX_COMPILATION_CACHE_DIR"] = str(compiled)
        environment["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    command, start = list(map(str, arguments)), time.perf_counter()
    with subprocess.Popen(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    return Measured(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9, output)


def chain_of(length: int, start: int = 0) -> Template:
    """A protein of any length, cut from the example chains set end to end."""
    chains = [read_template(path) for path in structure_files(TEMPLATES)]
    chains *= (start + length) // sum(map(len, chains)) + 1
    traces = [c.alpha_carbons - c.alpha_carbons.mean(0) + 30 * i for i, c in enumerate(chains)]
    return Template(
        name="chain",
        sequence="".join(chain.sequence for chain in chains)[start:][:length],
        alpha_carbons=np.concatenate(traces)[start:][:length],
        numbers=tuple(map(str, range(1, length + 1))),
    )
