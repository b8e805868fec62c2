import subprocess
import sys

import jax
import numpy as np
import pytest
from jax.experimental.compilation_cache import compilation_cache

from jaxthread.nets.screen import Sketch
from jaxthread.runtime import programs


@pytest.fixture
def cache(tmp_path):
    earlier = jax.config.jax_compilation_cache_dir
    jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    yield tmp_path
    jax.config.update("jax_compilation_cache_dir", earlier)
    compilation_cache.reset_cache()


def test_a_kept_program_is_traced_once_for_each_setting_and_shape(cache):
    traces = []

    @programs.kept(statics=1)
    def scaled(factor, sketch):
        traces.append(factor)
        return sketch._replace(vectors=factor * sketch.vectors)

    for _ in range(2):
        programs.program.cache_clear()  # as in a new process
        for factor, size in ((2, 3), (5, 3), (2, 4)):
            assert scaled(factor, Sketch(size, np.ones(size))).vectors.tolist() == [factor] * size
    assert (traces, len(list(cache.glob("traced/*")))) == ([2, 5, 2], 3)
    assert jax.grad(lambda x: scaled(7, Sketch(1, x)).vectors)(1.0) == 7


def test_help_imports_no_jax():
    command = [sys.executable, "-X", "importtime", "-m", "jaxthread", "align", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert {line.split()[-1] for line in imports.splitlines()} & {"jax", "typer"} == {"typer"}
