"""A folder of weights: `config.json` beside an orbax checkpoint of the arrays."""

import hashlib
import json
import shutil
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import jax
import numpy as np
import orbax.checkpoint as ocp

from jaxthread.io.esm_files import read_language_model
from jaxthread.io.text import read_text, write_text
from jaxthread.nets.distogram import DistogramConfig
from jaxthread.nets.drnf import DrnfConfig
from jaxthread.nets.knn import KnnConfig
from jaxthread.nets.language import LanguageConfig, LanguageModel, TunedConfig
from jaxthread.nets.ndthreader import NdthreaderConfig
from jaxthread.nets.restraints import RestraintConfig
from jaxthread.nets.screen import ScreenConfig
from jaxthread.values.calibration import Calibration
from jaxthread.values.errors import InputError

FORMAT = 5
"""A size that an earlier format lacks takes its configuration's default, which is what it had."""
CONFIGS: dict[str, type] = {
    "language": TunedConfig,
    "drnf": DrnfConfig,
    "distogram": DistogramConfig,
    "ndthreader": NdthreaderConfig,
    "screen": ScreenConfig,
    "restraints": RestraintConfig,
    "knn": KnnConfig,
}


class Network(NamedTuple):
    config: Any
    variables: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Weights:
    language: LanguageConfig
    projection: np.ndarray
    """The mixtures of attention maps, [layer, head, projection]."""
    networks: dict[str, Network] = field(default_factory=dict)
    """Those of `CONFIGS` that have been trained."""
    calibration: dict[str, Calibration] = field(default_factory=dict)
    """By method. One that is missing reports its network's raw outputs."""
    lddt: tuple[float, ...] = (1.0,)
    """The calibration of a model's predicted lDDT."""
    pae: tuple[float, ...] = (1.0,)
    """And that of its predicted aligned error."""
    folder: Path | None = None
    """Where they were read from."""
    _fingerprints: dict[str, str] = field(default_factory=dict, init=False)

    def __deepcopy__(self, _memo: Any) -> "Weights":
        """They never change, and an aligner with its encodings is found by their identity."""
        return self

    @property
    def tuned(self) -> dict[str, Any]:
        """The language model's layers that were trained further."""
        return self.networks["language"].variables["params"] if "language" in self.networks else {}

    def language_model(self, folder: Path | None = None) -> LanguageModel:
        """The hub's, or the copy in `folder`, with any layers that were trained further."""
        model = read_language_model(self.language, folder)
        return model.replace(params=model.params | self.tuned)

    def network(self, name: str) -> Network:
        if name not in self.networks:
            raise InputError(
                f"these weights have no {name} network: `python -m train {name}` adds it"
            )
        return self.networks[name]

    def with_network(self, name: str, network: Network) -> "Weights":
        return replace(self, networks=self.networks | {name: network})

    def fingerprint(self, name: str) -> str:
        """Changes with anything that would change that network's outputs."""
        if name not in self._fingerprints:
            self._fingerprints[name] = self._digest(*self.network(name))
        return self._fingerprints[name]

    def _digest(self, config: Any, variables: dict[str, Any]) -> str:
        digest = hashlib.sha256(repr((self.language, config)).encode())
        for array in jax.tree.leaves((self.projection, self.tuned, variables)):
            digest.update(np.asarray(array).tobytes())
        return digest.hexdigest()[:16]


def frozen(section: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(v) if isinstance(v, list) else v for key, v in section.items()}


def migrated(config: dict[str, Any]) -> dict[str, Any]:
    if config["format"] not in range(1, FORMAT + 1):
        raise ValueError(f"format {config['format']} needs a newer jaxthread")
    if config["format"] == 1:
        only = {
            "networks": {"drnf": config["drnf"]},
            "calibration": {"drnf": config["calibration"]},
        }
        return config | only
    if config["format"] < FORMAT:
        # It was fitted to Smith-Waterman alignments, on another scale.
        config["calibration"].pop("knn", None)
    return config


def on_this_host() -> "ocp.Checkpointer":
    """One that waits for no other process of a distributed run."""
    here = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(here, {here}, f"weights-{here}")
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def read_weights(folder: Path) -> Weights:
    text = read_text(folder / "config.json")
    try:
        config = migrated(json.loads(text))
        path = (folder / config["arrays"]).resolve()
        checkpointer = on_this_host()
        as_numpy = jax.tree.map(
            lambda _: ocp.RestoreArgs(np.ndarray), checkpointer.metadata(path).item_metadata.tree
        )
        arrays = checkpointer.restore(path, restore_args=as_numpy)
        return Weights(
            LanguageConfig(**frozen(config["language"])),
            arrays["projection"],
            {
                name: Network(CONFIGS[name](**sizes), arrays[name])
                for name, sizes in config["networks"].items()
            },
            {name: Calibration(**frozen(fit)) for name, fit in config["calibration"].items()},
            tuple(config.get("lddt", Weights.lddt)),
            tuple(config.get("pae", Weights.pae)),
            folder,
        )
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{folder}: cannot read the weights ({error})") from error


def load_weights(folder: Path) -> Weights:
    """`read_weights`, once for as long as the folder stays as it is."""
    return _loaded(folder, read_text(folder / "config.json"))


@lru_cache(maxsize=2)
def _loaded(folder: Path, _config: str) -> Weights:
    return read_weights(folder)


def write_weights(folder: Path, weights: Weights) -> None:
    """Replace any weights there at one stroke: `config.json` names the arrays, and goes last."""
    older = list(folder.glob("arrays-????????"))
    name = f"arrays-{uuid4().hex[:8]}"
    arrays = {key: network.variables for key, network in weights.networks.items()}
    arrays = jax.device_get({"projection": weights.projection, **arrays})
    on_this_host().save((folder / name).resolve(), arrays)
    # Orbax's marker of success records the absolute path, which shared weights should not reveal.
    for marker in (folder / name).glob("commit_success.txt"):
        marker.write_text("")
    config = {
        "format": FORMAT,
        "arrays": name,
        "language": asdict(weights.language),
        "networks": {key: asdict(network.config) for key, network in weights.networks.items()},
        "calibration": {method: asdict(fit) for method, fit in weights.calibration.items()},
        "lddt": weights.lddt,
        "pae": weights.pae,
    }
    write_text(folder / "config.json", json.dumps(config, indent=2) + "\n")
    for path in older:
        shutil.rmtree(path)
