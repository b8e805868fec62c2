import json

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxthread
from jaxthread.aligners.loading import load_aligner
from jaxthread.features.inputs import stack
from jaxthread.io.locations import SHIPPED
from jaxthread.io.weights import Network, Weights, read_weights
from train.__main__ import app
from train.dataset import Dataset
from train.distogram import MIXTURES
from train.features import Features
from train.loop import Schedule
from train.samples import Samples
from train.stages import STAGES, task_of, train_stage
from train.tables import Pair
from train.task import Choices

SMALL = ("--batches", 2, "--cells", 1, "--steps", 20, "--save-every", 10)


def losses(run):
    return [json.loads(line)["loss"] for line in (run / "metrics.jsonl").read_text().splitlines()]


def test_prepare_takes_labels_ready_pairs_or_neither(run_command, structures, prepared, tmp_path):
    pairs = Dataset(prepared).pairs["train"]
    assert ("1HYH_0", "5MDH_0") in [pair[:2] for pair in pairs]
    command = ["prepare", "--structures", structures, "--out"]
    given = ["--labels", structures / "labels.tsv", "--pairs", prepared / "pairs_train.tsv"]
    assert "skipped absent" in run_command(app, *command, tmp_path / "ready", *given)[2]
    assert Dataset(tmp_path / "ready").pairs["train"] == pairs

    assert run_command(app, *command, tmp_path / "bare")[0] == 0
    folds = {n: d.sccs.split(".")[1] for n, d in Dataset(tmp_path / "bare").domains.items()}
    assert folds["1HYH_0"] == folds["5MDH_0"] != folds["1HYH_160"]


def test_one_command_trains_every_stage_on_another_language_model(
    run_command, structures, capsid, tmp_path
):
    data, run = tmp_path / "data", tmp_path / "run"
    sources = ["--structures", structures, "--labels", structures / "labels.tsv", "--out", data]
    assert run_command(app, "prepare", *sources, "--esm", "facebook/esm2_t6_8M_UR50D")[0] == 0
    training = ["all", "--data", data, "--out", run, "--preset", "tiny", "--unfreeze", 1, *SMALL]
    code, _, messages = run_command(app, *training)
    assert (code, "not fitted, since calibration needs" in messages) == (0, True)
    assert all(np.diff(losses(run / stage)) < 0 for stage in STAGES)
    assert "training" not in run_command(app, *training)[2]
    assert "other settings" in run_command(app, *training, "--seed", 1)[0]

    weights = read_weights(run / "weights")
    assert (list(weights.networks), list(weights.tuned)) == (["language", *STAGES], ["layer5"])
    alignment = jaxthread.align(capsid.sequence, capsid, weights=run / "weights")
    assert np.isfinite(jaxthread.build_model(alignment).alpha_carbons).all()

    # Inference reads the tuned layer, and gives what the training step computes for itself.
    dataset = Dataset(data)
    sequence = dataset.domains["1HYH_0"].protein.sequence
    ((_, (frozen, _)),) = dataset.store.language.embed([sequence])
    ((_, (tuned, _)),) = load_aligner(weights=run / "weights").language.embed([sequence])
    assert abs(tuned - frozen)[:, -1].mean() > 10 * abs(tuned.astype("f2") - tuned)[:, -1].mean()
    task = task_of("drnf", dataset, weights, Choices("tiny", unfreeze=1))
    batch = stack([task.batches.plain(Pair.of_itself("1HYH_0", len(sequence)), 80)])
    embedded = jax.jit(task.query)(task.initialise(jax.random.key(0)), batch, None)
    assert_allclose(embedded.evidence.hidden[0], tuned, atol=0.02, rtol=0.01)


def test_fine_tuning_begins_with_the_shipped_network_and_keeps_the_rest(
    run_command, prepared, tmp_path
):
    training = ["distogram", "--data", prepared, "--out", tmp_path, "--fine-tune", *SMALL]
    assert run_command(app, *training)[0] == 0
    assert np.diff(losses(tmp_path)) < 0
    shipped, tuned = read_weights(SHIPPED), read_weights(tmp_path / "weights")
    assert [n for n in shipped.networks if shipped.fingerprint(n) != tuned.fingerprint(n)] == [
        "distogram"
    ]
    sides = (weights.network("distogram").variables for weights in (shipped, tuned))
    assert max(jax.tree.leaves(jax.tree.map(lambda a, b: abs(a - b).max(), *sides))) < 0.02


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["screen", "--unfreeze", 1], "belongs to"),
        (["drnf", "--processes", 2], "--coordinator"),
        (["drnf", "--max-length", 20], "--max-length"),
    ],
)
def test_bad_settings_are_named(run_command, prepared, tmp_path, arguments, message):
    code, _, messages = run_command(app, *arguments, "--data", prepared, "--out", tmp_path)
    assert code
    assert message in f"{code} {messages}"


def test_stored_features_are_those_of_the_step(prepared):
    data, shipped = Dataset(prepared), read_weights(SHIPPED)
    sample, found = Samples(data, 96, fixed=True).plain("1HYH_0"), []
    for where in ("disk", "step"):
        features = Features(data, shipped, where, distances=True)
        features.prepare([sample])
        found.append(features.read(features.frozen(), stack([features.load(sample, 80)])))
    stored, fresh = found
    assert abs(stored.distogram - fresh.distogram).max() < 0.1
    assert abs(stored.distogram - fresh.distogram).mean() < 0.002
    hidden = fresh.evidence.hidden
    assert abs(stored.evidence.hidden - hidden).mean() < 0.02 * hidden.std()


def test_learnt_mixtures_reach_the_weights(run_command, structures, tmp_path):
    sources = ["--structures", structures, "--labels", structures / "labels.tsv", "--out", tmp_path]
    assert run_command(app, "prepare", *sources, "--esm", "facebook/esm2_t6_8M_UR50D")[0] == 0
    data = Dataset(tmp_path)
    drnf = Network(None, {"statistics": data.statistics()})
    given = Weights(data.store.config, data.store.projection, {"drnf": drnf})
    choices, key = Choices("tiny", 80, features="step"), jax.random.key(0)
    schedule = Schedule(2, batches=1, cells=1)
    trained = train_stage("distogram", data, given, choices, schedule, tmp_path / "run")

    known = given.projection.shape[-1]
    assert trained.projection.shape[-1] == trained.network("distogram").config.mixtures > known
    assert_allclose(trained.projection[..., :known], given.projection)
    assert MIXTURES not in trained.network("distogram").variables["params"]
    task = task_of("distogram", data, given, choices)
    untrained = task.finish(given, task.initialise(key)).projection
    assert 0 < abs(trained.projection - untrained).max() < 0.1
