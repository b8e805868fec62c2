import os
import sys
from pathlib import Path

import jax
import jaxlib.version
import pytest
from hypothesis import settings

from jaxthread import cli
from jaxthread.io.structure import read_template
from jaxthread.runtime import console
from jaxthread.values.proteins import Template

os.environ.setdefault("JAX_PLATFORMS", "cpu")
jax.config.update("jax_num_cpu_devices", 2)
# The tests' time is mostly compiling, which this release's older emitters do in half the time.
if jaxlib.version.__version_info__[:2] == (0, 10):
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=12, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def no_public_address(tmp_path_factory):
    """No client knows this scheme, so nothing is sent. Nor are the user's downloads used."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAXTHREAD_MIRROR", "nowhere://")
        for name in ("JAXTHREAD_LIBRARIES", "JAXTHREAD_ENTRIES"):
            patch.setenv(name, str(tmp_path_factory.mktemp("downloads")))
        yield


@pytest.fixture(scope="session", autouse=True)
def compiled_once(tmp_path_factory):
    """The workers share their compiled code. It runs on small inputs, so it is not optimised."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    jax.config.update("jax_compilation_cache_dir", str(shared / "compiled"))
    jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parents[1] / "examples"


@pytest.fixture(scope="session")
def data():
    return Path(__file__).parent / "data"


@pytest.fixture(scope="session")
def capsid(examples):
    return read_template(examples / "templates/1A8O.pdb.gz")


@pytest.fixture(scope="session")
def dehydrogenases(examples, data):
    """The example query's own structure, and its remote homolog."""
    return read_template(data / "1HYH.pdb.gz"), read_template(examples / "templates/5MDH.pdb.gz")


@pytest.fixture
def run_command(monkeypatch, capsys):
    """Run a command line in this process, which has its code compiled already."""

    def run(app, *arguments):
        monkeypatch.setattr(sys, "argv", ["command", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            console.run(app, "command")
        return stop.value.code or 0, *capsys.readouterr()

    return run


@pytest.fixture
def command(run_command):
    return lambda *arguments: run_command(cli.app, *arguments)


@pytest.fixture(scope="session")
def piece():
    """Part of a structure. Short ones share their compiled code with `capsid`."""

    def cut(protein, start, stop, name=None):
        return Template(
            name=name or f"{protein.name}_{start}",
            sequence=protein.sequence[start:stop],
            alpha_carbons=protein.alpha_carbons[start:stop],
            numbers=protein.numbers[start:stop],
        )

    return cut
