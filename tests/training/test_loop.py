import json
import os
import signal
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest
from jax.sharding import Mesh
from numpy.testing import assert_allclose, assert_array_equal
from tensorboardX.proto.event_pb2 import Event
from toy import SCHEDULE, Diagonals, Scorer

from jaxthread import InputError
from jaxthread.nets import resnets
from train.feed import AXIS, plan
from train.loop import fit
from train.stages import config_of
from train.step import make_optimiser
from train.task import Choices


def one_device():
    return Mesh(jax.devices()[:1], (AXIS,))


def records(out):
    return [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]


def history(out):
    return [[r["step"], r["loss"], r["skipped"], r["validation_bias"]] for r in records(out)]


def flat(variables):
    return np.concatenate([np.ravel(a) for a in jax.tree.leaves(variables)])


def start(out, port, process, devices, *more):
    command = [sys.executable, Path(__file__).with_name("toy.py"), out, port, process, devices]
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    return subprocess.Popen([*map(str, command), *more], env=environment, stdout=subprocess.PIPE)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    out, task = tmp_path_factory.mktemp("run"), Diagonals()
    return out, flat(fit(task, SCHEDULE, out, one_device())), task


def test_it_learns_skips_what_is_not_finite_and_reports_both(unbroken):
    out, weights, _ = unbroken
    first, *_, last = records(out)
    assert last["loss"] < first["loss"] / 2
    assert 0 < sum(record["skipped"] for record in records(out)) < 1
    assert np.isfinite(weights).all()

    # A record is its length, that one's checksum, the event, and a checksum.
    stream, losses = next((out / "tensorboard").iterdir()).read_bytes(), []
    while stream:
        size = int.from_bytes(stream[:8], "little")
        event, stream = Event.FromString(stream[12 : 12 + size]), stream[16 + size :]
        losses += [value.simple_value for value in event.summary.value if value.tag == "loss"]
    assert_allclose(losses, [record["loss"] for record in records(out)], atol=1e-5)


def test_each_size_is_drawn_in_whole_epochs():
    steps = list(plan(Diagonals().source, 2, 0)[:40])
    assert {(size, len(items)) for size, items in steps} == {(6, 4), (8, 2)}
    assert sorted(item for _, items in steps for item in items) == list(range(130))


def test_a_broken_run_ends_as_an_unbroken_one(unbroken, tmp_path):
    checkpoints = iter(range(2))
    with pytest.raises(StopIteration):
        fit(Diagonals(lambda: next(checkpoints)), SCHEDULE, tmp_path, one_device())
    assert_array_equal(flat(fit(Diagonals(), SCHEDULE, tmp_path, one_device())), unbroken[1])
    assert history(tmp_path) == history(unbroken[0])
    with pytest.raises(InputError, match=r"other settings or data \(seed"):
        fit(Diagonals(), replace(SCHEDULE, seed=1), tmp_path)


def test_eight_devices_are_killed_and_three_go_on_as_one_would(unbroken, tmp_path):
    for devices, how, code in ((8, "die", -signal.SIGKILL), (3, "live", 0)):
        with start(tmp_path, 0, 0, devices, how) as process:
            assert process.wait(200) == code
    assert_allclose(history(tmp_path), history(unbroken[0]), atol=1e-4)


def test_two_hosts_read_half_each_and_resume_after_one_is_killed(unbroken, tmp_path):
    port = free_port()
    with start(tmp_path, port, 0, 1) as first, start(tmp_path, port, 1, 1, "die") as second:
        try:
            assert second.wait(200) == -signal.SIGKILL
        finally:
            first.kill()
    done = max(int(path.name) for path in (tmp_path / "steps").iterdir() if path.name.isdecimal())
    left = sum(len(items) for _, items in plan(Diagonals().source, 8, 0)[done : SCHEDULE.steps])
    port = free_port()
    both = [start(tmp_path, port, process, 2) for process in range(2)]
    loaded = [int(process.communicate(timeout=200)[0].split()[-1]) for process in both]
    # One more to initialise on, and on each of two devices a batch of each size to compile for.
    assert loaded == [left // 2 + 1 + 2 * (2 + 1)] * 2
    assert_allclose(history(tmp_path), history(unbroken[0]), atol=1e-4)


def test_bfloat16_follows_float32(unbroken, tmp_path):
    fit(Diagonals(), replace(SCHEDULE, precision="bfloat16"), tmp_path)
    halved, full = (np.array(history(out))[:, 1] for out in (tmp_path, unbroken[0]))
    assert 1e-5 < abs(halved / full - 1).max() < 0.1


def test_rematerialising_changes_neither_names_nor_gradients(monkeypatch):
    cells, model = Diagonals().source.specimen(), Scorer(blocks=2)
    variables = jax.tree.map(lambda a: a + 0.1, model.init(jax.random.key(0), cells))
    found = []
    for most in (2, 1):
        monkeypatch.setattr(resnets, "MOST_KEPT_BLOCKS", most)
        gradient = jax.jit(jax.grad(lambda v: model.apply(v, cells).sum()))
        found.append(flat(gradient(variables)))
        assert ("prevent_cse" in str(gradient.trace(variables).jaxpr)) == (most == 1)
    assert_allclose(*found, rtol=1e-5)


def test_a_run_of_format_1_resumes(tmp_path):
    variables = jax.tree.map(lambda a: a + 1, Diagonals().initialise(jax.random.key(0)))
    state = {"variables": variables, "optimiser": make_optimiser(0.1).init(variables["params"])}
    with ocp.CheckpointManager(tmp_path / "steps") as manager:
        manager.save(11, args=ocp.args.StandardSave(state))
    (tmp_path / "run.json").write_text('{"seed": 0}')
    assert 0 < abs(flat(fit(Diagonals(), SCHEDULE, tmp_path)) - flat(variables)).max() < 0.05


def test_a_run_of_format_2_resumes_with_its_own_sizes(unbroken, tmp_path):
    checkpoints = iter(range(2))
    with pytest.raises(StopIteration):
        fit(Diagonals(lambda: next(checkpoints)), SCHEDULE, tmp_path, one_device())
    older = {
        "format": 2,
        "seed": 0,
        "batches": 8,
        "cells": 1920,
        "drnf": {"width": 24},
        "pairs": "0",
    }
    (tmp_path / "run.json").write_text(json.dumps(older))
    task = Diagonals()
    assert_array_equal(flat(fit(task, SCHEDULE, tmp_path, one_device())), unbroken[1])
    assert len(task.loaded) < len(unbroken[2].loaded)
    assert config_of("drnf", Choices(), tmp_path).width == 24
    with pytest.raises(InputError, match=r"other settings or data \(seed"):
        fit(Diagonals(), replace(SCHEDULE, seed=1), tmp_path)
