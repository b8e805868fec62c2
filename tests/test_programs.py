import multiprocessing
import subprocess
import sys
import warnings

import jax
import numpy as np
import pytest
from jax.experimental.compilation_cache import compilation_cache

import jaxthread
from jaxthread.nets.screen import Sketch
from jaxthread.runtime import programs, startup


@pytest.fixture
def cache(tmp_path):
    settings = {
        "jax_compilation_cache_dir": str(tmp_path),
        "jax_persistent_cache_min_compile_time_secs": 0,
    }

    def apply(values):
        for name, value in values.items():
            jax.config.update(name, value)
        compilation_cache.reset_cache()

    earlier = {name: getattr(jax.config, name) for name in settings}
    apply(settings)
    yield tmp_path
    apply(earlier)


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


@pytest.mark.parametrize("files", ["traced/*[0-9a-f]", "*-cache"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_truncated_cache_heals_itself(cache, files, share):
    doubled = programs.kept()(lambda x: 2 * x)

    def as_a_new_process():
        for cached in (programs.program, startup.drop_damaged_code):
            cached.cache_clear()
        programs.mend_cache()
        with warnings.catch_warnings(action="error"):
            assert doubled(np.ones(3)).tolist() == [2, 2, 2]
        return {path: path.stat().st_size for path in cache.glob(files)}

    as_a_new_process()
    sizes = as_a_new_process()
    for path, size in sizes.items():
        path.write_bytes(path.read_bytes()[: int(share * size)])
    assert sizes
    assert as_a_new_process() == pytest.approx(sizes, rel=0.2)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_is_told_to_spawn(capsid):
    jax.devices()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        result = pool.apply_async(jaxthread.align, (capsid.sequence, capsid))
        with pytest.raises(RuntimeError, match="spawn"):
            result.get(60)


def test_help_imports_no_jax():
    command = [sys.executable, "-X", "importtime", "-m", "jaxthread", "align", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert {line.split()[-1] for line in imports.splitlines()} & {"jax", "typer"} == {"typer"}
