"""Every stage in order, with the calibrations between them."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from pathlib import Path

from jaxthread.io.weights import Weights, read_weights, write_weights
from train import hosts
from train.calibrate import LONGEST, calibrate
from train.dataset import Dataset, TooLittleDataError
from train.knn import with_cells
from train.loop import Schedule
from train.runs import settle
from train.stages import before, train_stage
from train.task import Choices

CALIBRATED_AFTER = {"screen": ("drnf", "ndthreader", "admm", "screen"), "restraints": ("lddt",)}

log = logging.getLogger(__name__)


def publish(folder: Path, weights: Weights) -> None:
    if hosts.is_first():
        write_weights(folder, weights)
    hosts.wait_for_all()


def with_parts_of(weights: Weights, start: Weights, parts: tuple[str, ...]) -> Weights:
    """With the calibrations that `start` has for those parts, and its cells if knn is one."""
    fitted = {part: fit for part, fit in start.calibration.items() if part in parts}
    cells = {name: n for name, n in start.networks.items() if name == "knn" and name in parts}
    return replace(
        weights,
        networks=weights.networks | cells,
        calibration=weights.calibration | fitted,
        lddt=start.lddt if "lddt" in parts else weights.lddt,
        pae=start.pae if "lddt" in parts else weights.pae,
    )


def fitted(data: Dataset, weights: Weights, parts: tuple[str, ...], choices: Choices) -> Weights:
    """A small set of structures may be enough to fine-tune on, and yet too small for this."""
    try:
        cells = with_cells(data, weights) if "knn" in parts else weights
        return calibrate(data, cells, min(choices.max_length, LONGEST), parts)
    except TooLittleDataError as error:
        start = None if choices.unfreeze and "knn" in parts else choices.start
        outcome = "kept from the starting weights" if start else "not fitted"
        log.warning("%s: %s, since %s", ", ".join(parts), outcome, error)
        return with_parts_of(weights, start, parts) if start else weights


def once(folder: Path, make: Callable[[], Weights]) -> Weights:
    done = (folder / "config.json").exists()
    hosts.wait_for_all()
    if not done:
        publish(folder, make())
    return read_weights(folder)


def train_all(
    data: Dataset, choices: Choices, schedules: Mapping[str, Schedule], out: Path
) -> None:
    """A finished stage's weights mark it as done, so running this again goes on from there."""
    made_of = {
        "choices": repr(replace(choices, start=None)),
        "start": choices.start and [choices.start.fingerprint(name) for name in schedules],
        "data": data.digest(),
    }
    asked = {"schedules": {name: asdict(replace(s, save_every=0)) for name, s in schedules.items()}}
    settle(out / "recipe.json", asked, {}, made_of)
    weights = before("drnf", choices.start or Weights(data.store.config, data.store.projection))
    for name, schedule in schedules.items():

        def train(
            name: str = name, schedule: Schedule = schedule, earlier: Weights = weights
        ) -> Weights:
            trained = train_stage(name, data, earlier, choices, schedule, out / name)
            parts = CALIBRATED_AFTER.get(name)
            return fitted(data, trained, parts, choices) if parts else trained

        weights = once(out / name / "weights", train)
    once(out / "weights", lambda: fitted(data, weights, ("knn",), choices))
