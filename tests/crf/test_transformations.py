import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose, assert_array_equal

from jaxthread import crf

RNG = np.random.default_rng(0)
SCORES = RNG.normal(size=(4, 5, 6)).astype(np.float32)
WEIGHTS = RNG.normal(size=(5, 6)).astype(np.float32)
TABLE = RNG.normal(size=(3, 3)).astype(np.float32)


def loss(table, scores):
    return (crf.marginals(scores, transitions=table) * WEIGHTS).sum()


def test_derivatives_match_finite_differences():
    def outputs(scores, gaps, table, temperature):
        return crf.smoothed_viterbi(scores, temperature, gaps=gaps, transitions=table)

    with jax.enable_x64():
        at = (SCORES[0], RNG.normal(size=(5, 6, 2)), TABLE, 0.7)
        check_grads(outputs, [jnp.asarray(a, jnp.float64) for a in at], 1, eps=1e-6)


def test_third_derivative():
    def curvature(scale):
        return jax.grad(lambda scale: loss(TABLE, scale * SCORES[0]))(scale)

    difference = (curvature(1.01) - curvature(0.99)) / 0.02
    assert_allclose(jax.grad(curvature)(1.0), difference, rtol=2e-3)


def test_vmap_and_checkpoint_change_nothing():
    plain = jax.grad(loss, (0, 1))(TABLE, SCORES)
    mapped = jax.vmap(jax.checkpoint(loss), (None, 2))
    other = jax.grad(lambda *a: mapped(a[0], jnp.moveaxis(a[1], 0, 2)).sum(), (0, 1))(TABLE, SCORES)
    for a, b in zip(plain, other, strict=True):
        assert_allclose(a, b, atol=1e-5)


def test_shard_map_changes_nothing():
    def everything(table, scores):
        return jax.grad(loss, (0, 1))(table, scores), crf.viterbi(scores, transitions=table)

    mesh = jax.make_mesh((2,), ("pairs",), (jax.sharding.AxisType.Auto,))
    whole, split = jax.P(), jax.P("pairs")
    sharded = jax.shard_map(
        everything, mesh=mesh, in_specs=(whole, split), out_specs=((whole, split), split)
    )
    results = (jax.tree.leaves(jax.jit(f)(TABLE, SCORES)) for f in (everything, sharded))
    for a, b in zip(*results, strict=True):
        assert_allclose(a, b, atol=1e-5)


def test_any_leading_axes_with_their_own_lengths():
    lengths = np.array([[5, 2], [1, 4]])
    found = crf.marginals(SCORES.reshape(2, 2, 5, 6), query_lengths=lengths)
    assert_allclose(found[0, 1, :2], crf.marginals(SCORES[1, :2]), atol=1e-6)
    assert not found[0, 1, 2:].any()


def test_straight_through_is_hard_with_soft_gradients():
    hard, pull_back = jax.vjp(crf.straight_through, SCORES[0])
    assert_array_equal(hard, crf.viterbi(SCORES[0]).matches)
    assert_allclose(
        pull_back(WEIGHTS)[0], jax.grad(loss, 1)(np.array(crf.TRANSITIONS), SCORES[0]), atol=1e-5
    )


def test_viterbi_score_has_the_path_as_gradient():
    assert_array_equal(
        jax.grad(lambda s: crf.viterbi(s).score)(SCORES[0]), crf.viterbi(SCORES[0]).matches
    )


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_lowers_for_accelerators_without_cpu_hints(platform):
    function = jax.jit(lambda scores: (jax.grad(loss)(TABLE, scores), crf.viterbi(scores).matches))
    module = jax.export.export(function, platforms=[platform])(SCORES).mlir_module()
    assert "stablehlo.while" in module
    assert "xla_cpu_small_call" not in module


def test_import_needs_no_flax_and_starts_no_device():
    check = (
        "import sys, jaxthread.crf, jax._src.xla_bridge as bridge;"
        "assert 'flax' not in sys.modules and not bridge.backends_are_initialized()"
    )
    subprocess.run([sys.executable, "-c", check], check=True)


def test_constant_and_sharded_inputs_compile():
    def everything(scores):
        return crf.marginals(scores), crf.viterbi(scores).matches

    mesh = jax.make_mesh((2,), ("pairs",), (jax.sharding.AxisType.Auto,))
    sharded = jax.device_put(SCORES, jax.NamedSharding(mesh, jax.P("pairs")))
    constant = jax.jit(lambda: everything(SCORES[0]))()
    for one, batch in zip(constant, jax.jit(everything)(sharded), strict=True):
        assert_allclose(one, batch[0], atol=1e-6)
