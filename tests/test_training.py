import json
from collections import Counter
from dataclasses import asdict, replace

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
import pytest
from numpy.testing import assert_allclose

import jaxthread
from jaxthread.aligners import SHIPPED
from jaxthread.calibration import sigmoid
from jaxthread.io.coordinates import write_chain
from jaxthread.io.weights import read_weights, write_weights
from train.__main__ import app
from train.calibrate import logistic
from train.dataset import Dataset
from train.loop import Schedule, fit
from train.references import balanced, candidates
from train.splits import split_superfamilies
from train.stages import STAGES
from train.tables import Pair


class Line:
    """Fits y = 3x. Its tenth batch can be made to fail, and one in ten holds a NaN."""

    def __init__(self, dies=False):
        self.batches_left = 10 if dies else np.inf

    def describe(self):
        return {}

    def initialise(self, key):
        return {"params": {"slope": jnp.zeros(1)}}

    def batch(self, rng):
        self.batches_left -= 1
        if not self.batches_left:
            raise KeyboardInterrupt
        return rng.normal(size=4) * (np.nan if rng.random() < 0.1 else 1)

    def loss(self, variables, x, key):
        error = (variables["params"]["slope"] - 3) * x + 0.1 * jax.random.normal(key, x.shape)
        return (error**2).mean(), {}

    def validate(self, variables):
        return {}


def test_a_killed_run_ends_as_an_unbroken_one(tmp_path):
    schedule = Schedule(40, learning_rate=0.2, save_every=8)
    unbroken = fit(Line(), schedule, tmp_path / "a")["params"]["slope"]
    with pytest.raises(KeyboardInterrupt):
        fit(Line(dies=True), schedule, tmp_path / "b")
    assert fit(Line(), schedule, tmp_path / "b")["params"]["slope"] == unbroken
    assert unbroken == pytest.approx(3, abs=0.5)
    with pytest.raises(jaxthread.InputError, match="other settings"):
        fit(Line(), replace(schedule, seed=1), tmp_path / "b")


def test_prepare_train_resume_and_use(run_command, dehydrogenases, capsid, piece, tmp_path):
    labels = ["id\tsccs\tsplit", "absent\tc.2.1.1\ttrain"]
    for protein in dehydrogenases:
        for start, sccs in ((0, "c.2.1.5"), (160, "d.162.1.1")):
            name = f"{protein.name}_{start}"
            write_chain(tmp_path / f"pdb/{name}.pdb", piece(protein, start, start + 80))
            labels.append(f"{name}\t{sccs}\ttrain")
    (tmp_path / "labels.tsv").write_text("\r\n".join(labels))
    data, run = tmp_path / "data", tmp_path / "run"

    sources = ["--structures", tmp_path / "pdb", "--labels", tmp_path / "labels.tsv"]
    code, _, messages = run_command(app, "prepare", *sources, "--out", data)
    assert code == 0
    assert "skipped absent" in messages
    pairs = Dataset(data).pairs["train"]
    assert ("1HYH_0", "5MDH_0") in [pair[:2] for pair in pairs]

    sources += ["--pairs", data / "pairs_train.tsv"]
    run_command(app, "prepare", *sources, "--out", tmp_path / "ready")
    assert Dataset(tmp_path / "ready").pairs["train"] == pairs

    training = ["drnf", "--data", data, "--out", run, "--preset", "tiny", "--save-every", 10]
    assert run_command(app, *training, "--steps", 20)[0] == 0
    assert "resuming from step 20; 0 to go" in run_command(app, *training, "--steps", 20)[2]
    first, last = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    assert last["likelihood"] < first["likelihood"]
    assert len(jaxthread.align(capsid.sequence, capsid, weights=run / "weights").pairs)

    for stage in list(STAGES)[1:]:
        earlier, run = run / "weights", tmp_path / stage
        training = [stage, "--data", data, "--out", run, "--weights", earlier, "--preset", "tiny"]
        assert run_command(app, *training, "--steps", 20, "--save-every", 10)[0] == 0
        first, last = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
        assert last["loss"] < first["loss"]
    assert list(read_weights(run / "weights").networks) == list(STAGES)
    assert (
        "have profiles" in run_command(app, "knn", "--data", data, "--weights", run / "weights")[0]
    )


def test_splits_share_no_superfamily():
    splits = split_superfamilies(
        f"a.{n // 4}.{n % 4}.{family}" for n in range(40) for family in (1, 2)
    )
    assert Counter(splits.values()) == {"train": 32, "val": 4, "test": 4}


def test_candidates_stay_within_a_fold():
    labels = {"a": "a.1.1.1", "b": "a.1.1.2", "c": "a.1.2.1", "d": "a.11.1.1"}
    assert sorted(candidates(labels, np.random.default_rng(0))) == [
        ("a", "b"),
        ("a", "c"),
        ("b", "c"),
    ]


def test_sampling_follows_the_papers_ratio():
    pairs = [Pair("q", "t", tm, 0, "1M") for tm in (0.45, 0.5, 0.7, 0.8, 0.95, 0.96) * 30]
    kept = Counter(pair.tm for pair in balanced(pairs, 60, np.random.default_rng(0)))
    assert kept == {0.5: 10, 0.7: 20, 0.8: 20, 0.95: 10}


def test_a_cigar_gives_the_pairs_either_way_round():
    pair = Pair("q", "t", 0.5, 0.6, "1I2M2D1M")
    assert pair.matches().tolist() == [[1, 0], [2, 1], [3, 4]]
    assert pair.swapped().matches().tolist() == [[0, 1], [1, 2], [4, 3]]


def test_logistic_recovers_its_coefficients_from_group_means():
    groups = np.random.default_rng(0).normal(size=(200, 3, 2))
    means = sigmoid(groups @ [1.5, -0.5]).mean(1)
    assert_allclose(logistic(list(groups), means, np.ones(200)), [1.5, -0.5], atol=0.02)


def test_weights_survive_a_rewrite_and_a_newer_format_is_refused(tmp_path):
    shipped = read_weights(SHIPPED)
    for _ in range(2):
        write_weights(tmp_path, shipped)
    again = read_weights(tmp_path)
    assert (again.calibration, again.lddt) == (shipped.calibration, shipped.lddt)
    assert all(again.fingerprint(name) == shipped.fingerprint(name) for name in STAGES)
    assert len(list(tmp_path.iterdir())) == 2
    (tmp_path / "config.json").write_text('{"format": 99}')
    with pytest.raises(jaxthread.InputError, match="newer jaxthread"):
        read_weights(tmp_path)


def test_weights_of_format_1_still_align_search_and_model(capsid, examples, tmp_path):
    shipped = read_weights(SHIPPED)
    config, variables = shipped.network("drnf")
    arrays = {"projection": shipped.projection, "drnf": variables}
    ocp.PyTreeCheckpointer().save(tmp_path / "arrays-0", arrays)
    fit = {"right_pair": [1, 0, 0, 0, 0], "pair_tm": [1, 0, 0, 0, 0], "same_fold": [1, -5, 0, 0]}
    old = {"language": asdict(shipped.language), "drnf": asdict(config), "calibration": fit}
    (tmp_path / "config.json").write_text(json.dumps({"format": 1, "arrays": "arrays-0", **old}))

    template = examples / "templates/1A8O.pdb.gz"
    (hit,) = jaxthread.search(capsid.sequence[5:], template, weights=tmp_path)
    assert hit.alignment.pairs.tolist() == [[i, i + 5] for i in range(65)]
    assert (
        jaxthread.tm_score(
            jaxthread.build_model(hit.alignment).alpha_carbons, capsid.alpha_carbons[5:]
        )
        > 0.9
    )
    with pytest.raises(jaxthread.InputError, match="no ndthreader network"):
        jaxthread.align(capsid.sequence, capsid, weights=tmp_path, method="ndthreader")
