"""A folder of weights: `config.json` beside an orbax checkpoint of the arrays."""

import json
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

import jax
import numpy as np
import orbax.checkpoint as ocp

from jaxthread.calibration import Calibration
from jaxthread.errors import InputError
from jaxthread.features.language import LanguageConfig
from jaxthread.io.text import read_text, write_text
from jaxthread.nets.drnf import DrnfConfig

FORMAT = 1


@dataclass(frozen=True, eq=False)
class Weights:
    language: LanguageConfig
    projection: np.ndarray
    """The mixtures of attention maps, [layer, head, projection]."""
    drnf: DrnfConfig
    variables: dict[str, Any]
    calibration: Calibration = field(default_factory=Calibration)


def frozen(section: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(v) if isinstance(v, list) else v for key, v in section.items()}


def read_weights(folder: Path) -> Weights:
    text = read_text(folder / "config.json")
    try:
        config = json.loads(text)
        if config["format"] != FORMAT:
            raise ValueError(f"format {config['format']} needs a newer jaxthread")
        path = (folder / config["arrays"]).resolve()
        checkpointer = ocp.PyTreeCheckpointer()
        as_numpy = jax.tree.map(
            lambda _: ocp.RestoreArgs(np.ndarray), checkpointer.metadata(path).item_metadata.tree
        )
        arrays = checkpointer.restore(path, restore_args=as_numpy)
        return Weights(
            LanguageConfig(**frozen(config["language"])),
            arrays["projection"],
            DrnfConfig(**config["drnf"]),
            arrays["drnf"],
            Calibration(**frozen(config["calibration"])),
        )
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{folder}: cannot read the weights ({error})") from error


def write_weights(folder: Path, weights: Weights) -> None:
    """Replace any weights there at one stroke: `config.json` names the arrays, and goes last."""
    older = list(folder.glob("arrays-????????"))
    name = f"arrays-{uuid4().hex[:8]}"
    arrays = jax.device_get({"projection": weights.projection, "drnf": weights.variables})
    ocp.PyTreeCheckpointer().save((folder / name).resolve(), arrays)
    # Orbax's marker of success records the absolute path, which shared weights should not reveal.
    for marker in (folder / name).glob("commit_success.txt"):
        marker.write_text("")
    sections = {key: asdict(getattr(weights, key)) for key in ("language", "drnf", "calibration")}
    config = {"format": FORMAT, "arrays": name, **sections}
    write_text(folder / "config.json", json.dumps(config, indent=2) + "\n")
    for path in older:
        shutil.rmtree(path)
