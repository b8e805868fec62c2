import json

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxthread
from jaxthread.aligners.loading import SHIPPED, load_aligner
from jaxthread.io.weights import read_weights
from train.__main__ import app
from train.dataset import Dataset
from train.stages import STAGES, Choices, task_of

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
    frozen = dataset.store[sequence].hidden
    ((_, (tuned, _)),) = load_aligner(weights=run / "weights").language.embed([sequence])
    assert abs(tuned - frozen)[:, -1].mean() > 10 * abs(tuned.astype("f2") - tuned)[:, -1].mean()
    task = task_of("drnf", dataset, weights, Choices("tiny", unfreeze=1))
    batch = jax.tree.map(lambda a: a[None], task.batches.example(task.training[0], 96))
    embedded = task.on_device(task.initialise(jax.random.key(0)), batch)
    assert_allclose(
        embedded.query.evidence.hidden, batch.query.evidence.hidden, atol=0.02, rtol=0.01
    )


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
        (["drnf", "--max-length", 20], "raise --max-length"),
    ],
)
def test_bad_settings_are_named(run_command, prepared, tmp_path, arguments, message):
    assert message in run_command(app, *arguments, "--data", prepared, "--out", tmp_path)[0]
