"""Nothing here runs on an accelerator: the programs are only lowered for them."""

import re

import jax
import jax.numpy as jnp
import pytest
from jax import export
from jaxthread.features.language import one_hot

import jaxthread
from jaxthread.aligners.loading import SHIPPED, load_aligner
from jaxthread.io.weights import read_weights
from jaxthread.runtime import programs
from train import restraints
from train.dataset import Dataset
from train.feed import feed
from train.stages import STAGES, Choices, task_of
from train.step import Step, mesh_for


def lowered(function, *arguments):
    text = export.export(function, platforms=("tpu", "cuda"))(*arguments).mlir_module()
    assert not re.search(r"[x<]f64>|custom_call @\w*callback|xla_cpu_small_call", text)
    return text


@pytest.mark.parametrize("stage", STAGES)
def test_a_training_step_lowers(prepared, stage, monkeypatch):
    monkeypatch.setattr(restraints, "MOST_ALIGNMENTS", 1)
    shipped, mesh, key = read_weights(SHIPPED), mesh_for(2), jax.random.key(0)
    task = task_of(stage, Dataset(prepared), shipped, Choices(start=shipped))
    step, (rounds,) = Step(task, mesh, 0.1, "bfloat16"), feed(task.source, 2, 0, range(1), mesh)
    state = jax.eval_shape(lambda: step.start(task.initialise(key), key))
    text = lowered(jax.jit(lambda state, rounds: step(state, {}, rounds, 0.1)), state, rounds)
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
    assert seen == {"apply_to_one", "decode", "fold", "build_backbone"}

    aligner = load_aligner()
    language = aligner.language.model()
    inputs = (
        one_hot(capsid.sequence, 96)[None],
        jnp.array([len(capsid)]),
        aligner.weights.projection,
    )
    assert "dot_general" in lowered(jax.jit(language.module.apply), language.variables, *inputs)
