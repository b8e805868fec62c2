"""The side-chain network's weights: one npz file, apart from the other networks'."""

from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from jaxthread.nets.packer import PackerConfig
from jaxthread.runtime.files import replacing
from jaxthread.values.errors import InputError

FORMAT = 1


class PackerWeights(NamedTuple):
    config: PackerConfig
    params: dict[str, Any]
    geometry: np.ndarray
    """The usual bonds and angles, as `with_side_chains` takes them."""


def write_packer(path: Path, weights: PackerWeights) -> None:
    params = flatten_dict({"params": weights.params}, sep="/")
    arrays: dict[str, Any] = {name: np.asarray(array, np.float16) for name, array in params.items()}
    arrays |= asdict(weights.config) | {"format": FORMAT, "geometry": weights.geometry}
    with replacing(path) as scratch:
        np.savez(scratch, **arrays)


def read_packer(path: Path) -> PackerWeights:
    with np.load(path) as stored:
        if stored["format"] > FORMAT:
            raise InputError(f"{path}: format {stored['format']} needs a newer jaxthread")
        params = {name: stored[name].astype(np.float32) for name in stored if "/" in name}
        return PackerWeights(
            PackerConfig(*(int(stored[size.name]) for size in fields(PackerConfig))),
            unflatten_dict(params, sep="/")["params"],
            stored["geometry"],
        )
