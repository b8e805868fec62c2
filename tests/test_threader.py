"""The differentiable model. All proteins are padded to one size, so that little is compiled."""

import copy
import json
import pickle
from dataclasses import replace
from functools import partial
from itertools import combinations

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxthread
from jaxthread import InputError, Threader, crf
from jaxthread.aligners.loading import load_aligner
from jaxthread.io.coordinates import write_chain
from jaxthread.values.distances import BINS

SIZE = 30
CELL_WEIGHTS = np.random.default_rng(0).normal(size=(SIZE, SIZE)).astype(np.float32)
OF_MARGINALS, OF_RELATEDNESS = np.eye(2, dtype=np.float32)

# These run a few times on short proteins, so compiling them is most of their cost.
unoptimised = partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


@pytest.fixture(scope="module")
def threader():
    return Threader.load()


@pytest.fixture(scope="module")
def proteins(dehydrogenases, piece):
    """Remote enough for marginals that are neither 0 nor 1."""
    return piece(dehydrogenases[0], 0, 27), piece(dehydrogenases[1], 0, 29)


def arrays_of(threader, query, template):
    return threader.query(query, size=SIZE), threader.template(template, size=SIZE)


@pytest.fixture(scope="module")
def pair(threader, proteins):
    return arrays_of(threader, proteins[0].sequence, proteins[1])


@pytest.fixture(scope="module")
def changed(threader):
    return threader.replace(params=jax.tree.map(lambda a: 0.9 * a, threader.params))


def readings(threader, query, template):
    scored = threader(query, template)
    return jnp.stack([(scored.marginals * CELL_WEIGHTS).sum(), scored.relatedness])


@unoptimised
def gradients(mixture, *arguments):
    """Of a mixture of the readings, with respect to all three pytrees."""
    return jax.grad(lambda *a: readings(*a) @ mixture, (0, 1, 2))(*arguments)


def test_the_outputs_are_probabilities_and_padding_has_none(threader, pair):
    scored = threader(*pair)
    assert scored.marginals.shape == scored.scores.shape == (SIZE, SIZE)
    assert max(scored.marginals.sum(0).max(), scored.marginals.sum(1).max()) < 1.001
    assert scored.marginals.sum() == pytest.approx(scored.marginals[:27, :29].sum())
    assert_allclose(crf.marginals(scored.scores, **scored.options), scored.marginals, atol=1e-5)
    assert scored.distogram.shape == (SIZE, SIZE, BINS)
    assert_allclose(scored.distogram.sum(-1), 1, atol=1e-5)
    if threader.loaded.network("distogram").config.disorder:
        assert scored.disorder.shape == (SIZE,)
        assert 0 <= scored.disorder.min() < scored.disorder.max() <= 1
    else:
        assert scored.disorder is None


def test_it_gives_what_align_gives_with_other_padding(threader, pair, proteins):
    scored, aligner = threader(*pair), load_aligner()
    alignment = jaxthread.align(proteins[0].sequence, proteins[1])
    assert_allclose(scored.marginals[:27, :29], alignment.marginals, atol=0.6 / 255)
    encoded = aligner.encode_queries(proteins[:1]) + aligner.encode_templates(proteins[1:])
    (outputs,) = aligner.predict([encoded])
    assert scored.relatedness == pytest.approx(outputs.relatedness, abs=2e-3)


def test_jit_and_vmap_give_what_each_pair_gives_alone(threader, pair, capsid, piece):
    pairs = pair, arrays_of(threader, capsid.sequence[3:22], piece(capsid, 0, SIZE))
    batch = jax.tree.map(lambda *arrays: jnp.stack(arrays), *pairs)
    together = unoptimised(jax.vmap(Threader.__call__, (None, 0, 0)))(threader, *batch)
    for k, alone in enumerate(threader(*one) for one in pairs):
        for name in ("marginals", "distogram", "relatedness"):
            assert_allclose(getattr(together, name)[k], getattr(alone, name), atol=1e-3)


@pytest.fixture(scope="module")
def shallow(threader):
    """With only as many of ESM-2's blocks as the networks read, whose gradients are smaller."""
    language, layers = threader.language, threader.language.layers
    params = {name: language.params[name] for name in ("table", "final_norm")}
    params |= {f"layer{k}": language.params[f"layer{k}"] for k in range(len(layers))}
    config, layers = replace(language.config, depth=len(layers)), tuple(range(1, len(layers) + 1))
    language = language.replace(params=params, config=config, layers=layers)
    return threader.replace(language=language, projection=threader.projection[-len(layers) :])


@pytest.fixture(scope="module")
def soft_pair(pair):
    query, template = pair
    return query.replace(residues=0.8 * query.residues + 0.2 / len(Threader.letters)), template


@pytest.fixture(scope="module", params=[OF_MARGINALS, OF_RELATEDNESS], ids=["marginals", "related"])
def differentiated(request, shallow, soft_pair):
    return request.param, gradients(request.param, shallow, *soft_pair)


@pytest.mark.parametrize(
    ("side", "field", "part"),
    [
        (0, "params", "distogram"),
        (0, "params", "ndthreader"),
        (1, "residues", None),
        (2, "residues", None),
        (2, "alpha_carbons", None),
    ],
)
def test_gradients_agree_with_finite_differences(
    shallow, soft_pair, differentiated, side, field, part
):
    (mixture, found), arguments = differentiated, [shallow, *soft_pair]
    gradient, rng = jax.device_get(getattr(found[side], field)), np.random.default_rng(0)
    if part:
        gradient = {n: jax.tree.map(lambda a, n=n: a * (n == part), g) for n, g in gradient.items()}
    # Near the gradient, where the change stands clear of float32's rounding; but not along it.
    direction = jax.tree.map(lambda g: g * rng.uniform(0, 2, g.shape).astype("f4"), gradient)
    slope = sum(jax.tree.leaves(jax.tree.map(np.vdot, gradient, direction)))
    change = 2e-3
    assert slope > 0

    def moved(step):
        start = jax.device_get(getattr(arguments[side], field))
        value = jax.tree.map(lambda a, d: a + step * d, start, direction)
        own = arguments[side].replace(**{field: value})
        return readings(*arguments[:side], own, *arguments[side + 1 :]) @ mixture

    assert moved(change / slope) - moved(-change / slope) == pytest.approx(2 * change, rel=0.05)


def test_gradients_are_pytrees_like_their_arguments(shallow, soft_pair, differentiated):
    found = differentiated[1]
    assert jax.tree.structure(found) == jax.tree.structure((shallow, *soft_pair))
    assert found[0].projection.any()
    assert found[0].language.params["layer0"]["output.dense"]["weight"].any()
    assert not found[1].residues[27:].any()
    assert not found[2].alpha_carbons[29:].any()


@pytest.mark.parametrize(
    ("residues", "atoms"),
    [
        (SIZE, range(SIZE)),
        (1, range(2)),
        (2, range(3)),
        (3, range(1)),
        (20, [0, 1, 1, 2, 3, 2, 4, 4, 4, 4, 5]),
    ],
    ids=["unpadded", "1 by 2", "2 by 3", "3 by 1", "duplicate C-alphas"],
)
def test_no_gradient_is_nan(shallow, capsid, piece, residues, atoms):
    template = replace(
        piece(capsid, 0, len(atoms)), alpha_carbons=capsid.alpha_carbons[list(atoms)]
    )
    pair = arrays_of(shallow, capsid.sequence[:residues], template)
    found = gradients(OF_MARGINALS + OF_RELATEDNESS, shallow, *pair)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(found))


def test_rare_letters_are_told_apart(threader, pair):
    queries = [threader.query(f"MKIGIVG{a}GRVGSA{a}AFALL", size=SIZE) for a in "XBZUO"]
    assert [Threader.letters[q.residues[7].argmax()] for q in queries] == list("XBZUO")
    for first, second in combinations([threader(q, pair[1]).scores for q in queries], 2):
        assert abs(first - second)[:19].max() > 1e-4


def test_residues_may_have_only_twenty_columns(threader, pair):
    query, template = pair
    narrow = query.replace(residues=query.residues[:, :20])
    assert_allclose(threader(narrow, template).marginals, threader(*pair).marginals, atol=1e-4)


def test_a_query_longer_than_the_window_can_be_compiled(threader, pair):
    traced = jax.jit(threader).eval_shape(threader.query("MKTAYIAKQR" * 110), pair[1])
    assert traced.marginals.shape == (1100, SIZE)


def test_the_loss_prefers_the_right_alignment(threader, capsid, piece):
    pair = arrays_of(threader, capsid.sequence[:25], piece(capsid, 0, 28))
    right, shifted, none = (np.eye(SIZE, k=k) * pair[0].mask[:, None] for k in (0, 3, SIZE))
    losses = [threader.loss(*pair, matches) for matches in (right, shifted, none)]
    scored = threader(*pair)
    surprise = -crf.log_probability(scored.scores, right, **scored.options) / 25
    missed = 1 - (scored.marginals * right).sum() / 25
    assert losses[2] == 0 < surprise + missed < losses[0] < losses[1] - 1
    crossing = right[np.r_[1, 0, 2:SIZE]]
    assert threader.loss(*pair, crossing) == np.inf


def test_too_small_a_size_is_refused(threader, capsid):
    with pytest.raises(InputError, match="70 residues, more than the size 30"):
        threader.template(capsid, size=SIZE)


def test_each_threader_aligns_with_its_own_parameters(threader, changed, pair, proteins):
    found = []
    for one in (threader, changed, threader, threader.replace(projection=threader.projection / 2)):
        found.append(jaxthread.align(proteins[0].sequence, proteins[1], weights=one).marginals)
        assert_allclose(found[-1], one(*pair).marginals[:27, :29], atol=0.6 / 255)
    assert min(abs(found[k] - found[0]).max() for k in (1, 3)) > 0.01


def test_saved_weights_give_what_the_threader_gives(changed, proteins, command, tmp_path):
    query, template, folder = proteins[0].sequence, tmp_path / "t.pdb", tmp_path / "weights"
    write_chain(template, proteins[1])
    jaxthread.build_model(old := jaxthread.search(query, template))
    changed.save(folder)
    jax.tree.map(assert_array_equal, Threader.load(folder).params, changed.params)

    held, saved = (jaxthread.search(query, template, weights=w) for w in (changed, folder))
    assert held[0].probability == saved[0].probability != old[0].probability
    output = command("align", query, template, "--weights", folder, "--format", "json")[1]
    assert_allclose(json.loads(output)["confidence"], held[0].alignment.confidence, atol=1e-3)

    atoms = jaxthread.build_model(held).atoms
    assert_array_equal(atoms, jaxthread.build_model(saved).atoms)
    with_shipped = replace(held[0].alignment, made_by=old[0].alignment.made_by)
    assert not np.array_equal(atoms, jaxthread.build_model(with_shipped).atoms, equal_nan=True)


def test_alignments_pickle_and_copy_cheaply(threader, changed, proteins):
    plain, loaded, tuned = (
        jaxthread.align(proteins[0].sequence, proteins[1], weights=w)
        for w in (None, threader, changed)
    )
    assert max(len(pickle.dumps(plain)), len(pickle.dumps(loaded))) < 50_000
    assert copy.deepcopy(tuned).made_by[0] is tuned.made_by[0]
    # Parameters that are in no folder must travel with it, but the language model does not.
    pickled = pickle.dumps(tuned)
    assert len(pickled) < sum(a.nbytes for a in jax.tree.leaves(threader.language)) / 5
    models = [jaxthread.build_model(one) for one in (tuned, pickle.loads(pickled))]
    assert_array_equal(models[0].atoms, models[1].atoms)
