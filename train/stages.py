"""The networks in the order in which they are trained, with their sizes."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxthread.aligners import SHIPPED
from jaxthread.errors import InputError
from jaxthread.io.weights import CONFIGS, Network, Weights, read_weights
from train.dataset import Dataset
from train.distogram import DistogramTask
from train.drnf import DrnfTask
from train.loop import Schedule, Task, fit
from train.ndthreader import NdthreaderTask
from train.restraints import RestraintTask
from train.screen import ScreenTask


class Stage(NamedTuple):
    summary: str
    task: Callable[[Dataset, Any, int, Weights], Task]
    learning_rate: float
    presets: dict[str, dict[str, int]]
    """How each differs from the shipped sizes."""


TINY_ENCODERS = {"width": 16, "blocks": 2, "geometry_width": 16, "geometry_rounds": 1}
PAPER_ENCODERS = {"width": 256, "blocks": 6}
TINY_PATCHES = {"width": 16, "blocks": 1, "pair_width": 8, "pair_blocks": 1}
PAPER_PATCHES = {"width": 256, "pair_width": 128, "pair_blocks": 24}
STAGES = {
    "drnf": Stage(
        "DRNF",
        DrnfTask,
        2.5e-3,
        {
            "paper": PAPER_ENCODERS | {"rounds": 0, "pair_width": 96, "pair_blocks": 20},
            "tiny": TINY_ENCODERS | {"heads": 1, "contact_width": 8, "rounds": 1, "pair_width": 4},
        },
    ),
    "distogram": Stage(
        "the distogram network", DistogramTask, 3e-3, {"paper": PAPER_PATCHES, "tiny": TINY_PATCHES}
    ),
    "ndthreader": Stage(
        "NDThreader, from DRNF's encoders",
        NdthreaderTask,
        1.5e-3,
        {
            "paper": PAPER_ENCODERS | {"pair_width": 96, "pair_blocks": 20},
            "tiny": TINY_ENCODERS | {"vector_width": 8, "heads": 1, "rounds": 2, "pair_width": 4},
        },
    ),
    "screen": Stage(
        "the search's screen, from NDThreader's encoders",
        ScreenTask,
        1.5e-3,
        {"paper": PAPER_ENCODERS, "tiny": TINY_ENCODERS | {"vector_width": 7, "key_width": 7}},
    ),
    "restraints": Stage(
        "the restraint network", RestraintTask, 3e-3, {"paper": PAPER_PATCHES, "tiny": TINY_PATCHES}
    ),
}


def starting_weights(data: Dataset, folder: Path | None, stage: str) -> Weights:
    """The stages before this one. Later ones learnt from its outputs, so they are dropped."""
    earlier, store = list(STAGES)[: list(STAGES).index(stage)], data.store
    if not earlier:
        return Weights(store.config, store.projection)
    weights = read_weights(folder or SHIPPED)
    if weights.language != store.config or not np.array_equal(weights.projection, store.projection):
        raise InputError(
            f"{folder or SHIPPED}: these weights read other features than the data has"
        )
    earlier.append("knn")  # which depends on no network
    networks = {name: network for name, network in weights.networks.items() if name in earlier}
    fitted = {
        k: v for k, v in weights.calibration.items() if k.replace("admm", "ndthreader") in earlier
    }
    return replace(weights, networks=networks, calibration=fitted, lddt=Weights.lddt)


def train_stage(
    name: str,
    data: Dataset,
    earlier: Weights,
    preset: str,
    max_length: int,
    schedule: Schedule,
    out: Path,
) -> Weights:
    config = CONFIGS[name](**STAGES[name].presets.get(preset, {}))
    variables = fit(STAGES[name].task(data, config, max_length, earlier), schedule, out)
    return earlier.with_network(name, Network(config, variables))
