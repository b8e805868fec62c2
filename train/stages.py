"""The networks in the order in which they are trained, with their sizes."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from jaxtyping import PRNGKeyArray

from jaxthread.io.weights import CONFIGS, Network, Weights
from jaxthread.nets.encoders import EncoderConfig
from jaxthread.values.errors import InputError
from train.dataset import Dataset
from train.distogram import DistogramTask
from train.drnf import DrnfTask
from train.loop import Schedule, fit
from train.ndthreader import NdthreaderTask
from train.restraints import RestraintTask
from train.runs import sizes_in_older_run
from train.screen import ScreenTask
from train.task import Choices, Task, Variables
from train.unfreezing import UnfrozenDrnfTask

FINE_TUNING = 0.25
"""The share of a stage's steps and learning rate that fine-tuning takes by default."""

log = logging.getLogger(__name__)


class Stage(NamedTuple):
    summary: str
    task: Callable[[Dataset, Any, Choices, Weights], Task]
    steps: int
    learning_rate: float
    presets: dict[str, dict[str, Any]]
    """How each differs from the configuration's defaults, which are the `shipped` preset."""


TINY_ENCODERS = {"width": 16, "blocks": 2, "geometry_width": 16, "geometry_rounds": 1}
PAPER_ENCODERS = {"width": 256, "blocks": 6}
TINY_PATCHES = {"width": 16, "blocks": 1, "pair_width": 8, "pair_blocks": 1}
PAPER_PATCHES = {"width": 256, "pair_width": 128, "pair_blocks": 24}
TRIANGLES = {"narrowing": 2, "averages": 0, "triangle_width": 48}
STAGES = {
    "drnf": Stage(
        "DRNF",
        DrnfTask,
        2000,
        2.5e-3,
        {
            "paper": PAPER_ENCODERS | {"rounds": 0, "pair_width": 96, "pair_blocks": 20},
            "tiny": TINY_ENCODERS | {"heads": 1, "contact_width": 8, "rounds": 1, "pair_width": 4},
        },
    ),
    "distogram": Stage(
        "the distogram network",
        DistogramTask,
        1200,
        3e-3,
        {
            "deep": TRIANGLES
            | {"width": 192, "products": 6, "pair_width": 128, "pair_blocks": 12}
            | {"dropout": 0.3, "mixtures": 32, "disorder": True},
            "paper": PAPER_PATCHES,
            "tiny": TINY_PATCHES | {"triangle_width": 4, "mixtures": 18, "disorder": True},
        },
    ),
    "ndthreader": Stage(
        "NDThreader, from DRNF's encoders",
        NdthreaderTask,
        1600,
        1.5e-3,
        {
            "deep": {"pair_width": 32, "pair_blocks": 3, "dilated": True}
            | {"shells": 9, "potential_width": 32},
            "paper": PAPER_ENCODERS | {"pair_width": 96, "pair_blocks": 20},
            "tiny": TINY_ENCODERS | {"vector_width": 8, "heads": 1, "rounds": 2, "pair_width": 4},
        },
    ),
    "screen": Stage(
        "the search's screen, from NDThreader's encoders",
        ScreenTask,
        600,
        1.5e-3,
        {"paper": PAPER_ENCODERS, "tiny": TINY_ENCODERS | {"vector_width": 7, "key_width": 7}},
    ),
    "restraints": Stage(
        "the restraint network",
        RestraintTask,
        1000,
        3e-3,
        {
            "deep": TRIANGLES
            | {"pair_width": 96, "pair_blocks": 6, "triangle_width": 32, "judge_width": 16},
            "paper": PAPER_PATCHES | {"judge_width": 32},
            "tiny": TINY_PATCHES | {"judge_width": 2},
        },
    ),
}


class FineTuning:
    """A task that begins with a trained network's variables."""

    def __init__(self, task: Task, start: Weights, name: str) -> None:
        self.task, self.trained = task, start.network(name).variables
        self.source, self.loss, self.validate = task.source, task.loss, task.validate
        self.describe = lambda: task.describe() | {"start": start.fingerprint(name)}

    def initialise(self, key: PRNGKeyArray) -> Variables:
        fresh = self.task.initialise(key)
        return fresh | self.trained | {"params": fresh["params"] | self.trained["params"]}


def check_features(data: Dataset, weights: Weights) -> Weights:
    if weights.language != data.store.config:
        raise InputError(
            f"{weights.folder}: these weights read another language model than the data"
        )
    return weights


def before(stage: str, weights: Weights) -> Weights:
    """Without that stage and the later ones, which learnt from its outputs."""
    earlier = ["language", *list(STAGES)[: list(STAGES).index(stage)]]
    earlier += ["knn"] * (stage != "drnf")  # which depends on the language model alone
    networks = {name: network for name, network in weights.networks.items() if name in earlier}
    fitted = {
        k: v for k, v in weights.calibration.items() if k.replace("admm", "ndthreader") in earlier
    }
    return replace(
        weights, networks=networks, calibration=fitted, lddt=Weights.lddt, pae=Weights.pae
    )


def config_of(name: str, choices: Choices, out: Path | None = None) -> Any:
    if sizes := out and sizes_in_older_run(out):
        return CONFIGS[name](**sizes)
    if choices.start:
        return choices.start.network(name).config
    config = CONFIGS[name](**STAGES[name].presets.get(choices.preset, {}))
    return replace(config, template_language=False) if isinstance(config, EncoderConfig) else config


def task_of(
    name: str, data: Dataset, earlier: Weights, choices: Choices, out: Path | None = None
) -> Task:
    data.read_with(earlier)
    kind = UnfrozenDrnfTask if name == "drnf" and choices.unfreeze else STAGES[name].task
    return kind(data, config_of(name, choices, out), choices, earlier)


def schedule_of(
    name: str, choices: Choices, steps: int | None, learning_rate: float | None, **how: Any
) -> Schedule:
    stage, share = STAGES[name], FINE_TUNING if choices.start else 1
    return Schedule(
        steps or round(share * stage.steps), learning_rate or share * stage.learning_rate, **how
    )


def train_stage(
    name: str, data: Dataset, earlier: Weights, choices: Choices, schedule: Schedule, out: Path
) -> Weights:
    log.info("training %s", STAGES[name].summary)
    task: Any = task_of(name, data, earlier, choices, out)
    variables = fit(FineTuning(task, choices.start, name) if choices.start else task, schedule, out)
    if isinstance(task, UnfrozenDrnfTask | DistogramTask):
        earlier = task.finish(earlier, variables)
    return earlier.with_network(name, Network(task.model.config, variables))
