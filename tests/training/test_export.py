"""Nothing here runs on an accelerator: the programs are only lowered for them."""

import re

import jax
import pytest
from jax import export

import jaxthread
from jaxthread.io.locations import SHIPPED
from jaxthread.io.weights import read_weights
from jaxthread.runtime import programs
from train.dataset import Dataset
from train.feed import feed
from train.stages import STAGES, task_of
from train.step import Step, mesh_for
from train.task import FROZEN, Choices


def lowered(function, *arguments):
    text = export.export(function, platforms=("tpu", "cuda"))(*arguments).mlir_module()
    assert not re.search(r"[x<]f64>|custom_call @\w*callback|xla_cpu_small_call", text)
    return text


@pytest.mark.parametrize("stage", STAGES)
def test_a_training_step_lowers(prepared, stage):
    shipped, mesh, key = read_weights(SHIPPED), mesh_for(2), jax.random.key(0)
    task = task_of(stage, Dataset(prepared), shipped, Choices(start=shipped))
    step, (rounds,) = Step(task, mesh, 0.1, "bfloat16"), feed(task.source, 2, 0, range(1), mesh)
    variables = jax.eval_shape(task.initialise, key)
    frozen = {FROZEN: variables.pop(FROZEN)}
    state = jax.eval_shape(step.start, variables, key)
    text = lowered(jax.jit(lambda *arguments: step(*arguments, 0.1)), state, frozen, rounds)
    assert "manual_computation" in text
    assert re.search(r"dot_general.*xbf16>", text)


def test_inference_lowers(capsid, monkeypatch):
    """Every function that a job compiles is caught on its way to the cache of programs."""
    seen = set()

    def lower_and_run(function, jitted, static, arguments):
        lowered(jitted, *static, *arguments)
        seen.add(function.__name__)
        return jitted(*static, *arguments)

    monkeypatch.setattr(programs, "run", lower_and_run)
    jaxthread.build_model(jaxthread.align(capsid.sequence[3:], capsid))
    assert seen >= {"apply_to_one", "decode", "aligned_template", "fold", "build_backbone"}

    threader = jaxthread.Threader.load()
    query = jax.tree.map(lambda a: a[None], threader.query(capsid.sequence, size=96))
    inputs = threader.language, query.residues, query.length, threader.projection
    assert "dot_general" in lowered(jax.jit(lambda model, *rest: model(*rest).hidden), *inputs)
