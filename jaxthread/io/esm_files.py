"""Finding and reading the publisher's ESM-2 files."""

import json
from functools import lru_cache
from pathlib import Path

import jax
import numpy as np
from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache
from safetensors import SafetensorError, safe_open

from jaxthread.io.locations import is_offline
from jaxthread.nets.esm import EsmConfig, parameters
from jaxthread.nets.language import LanguageConfig, LanguageModel
from jaxthread.values.errors import InputError

REVISIONS = {
    "facebook/esm2_t30_150M_UR50D": "a695f6045e2e32885fa60af20c13cb35398ce30c",
    "facebook/esm2_t33_650M_UR50D": "08e4846e537177426273712802403f7ba8261b6c",
}
"""So that a change on the hub cannot change our results."""
FILES = ("config.json", "model.safetensors")


def fetch(repository: str, file: str) -> Path:
    """A hub file, from the local cache without touching the network if it is there."""
    cached = try_to_load_from_cache(repository, file, revision=REVISIONS.get(repository))
    if isinstance(cached, str):
        return Path(cached)
    # A longer wait, which some users set to mean none, overflows in the hub client's connecting.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 10**6)
    try:
        revision, offline = REVISIONS.get(repository), is_offline()
        return Path(hf_hub_download(repository, file, revision=revision, local_files_only=offline))
    except Exception as error:  # the hub client passes on its HTTP library's own errors
        raise InputError(
            f"cannot download the language model ({type(error).__name__}). Save "
            f"{' and '.join(FILES)} from https://huggingface.co/{repository} in a folder, and "
            "name it with --language-model, language_model= or JAXTHREAD_LANGUAGE_MODEL"
        ) from error


def read_esm(repository: str, folder: Path | None = None) -> tuple[EsmConfig, dict[str, jax.Array]]:
    """The sizes and tensors of a hub repository's model, or of the copy of it in `folder`."""
    settings, weights = (folder / file if folder else fetch(repository, file) for file in FILES)
    try:
        sizes = json.loads(settings.read_bytes())
        config = EsmConfig(
            sizes["hidden_size"], sizes["num_hidden_layers"], sizes["num_attention_heads"]
        )
        with safe_open(weights, "numpy") as file:
            # One at a time, so that the host never holds a second copy of the model.
            return config, {
                name: jax.device_put(file.get_tensor(name)) for name in file.offset_keys()
            }
    except (OSError, ValueError, KeyError, SafetensorError) as error:
        raise InputError(
            f"{settings.parent}: needs {' and '.join(FILES)} from "
            f"https://huggingface.co/{repository} ({error})"
        ) from error


@lru_cache(maxsize=1)
def read_language_model(config: LanguageConfig, folder: Path | None = None) -> LanguageModel:
    """It stays in memory for the next call."""
    sizes, tensors = read_esm(config.repository, folder)
    if sizes.width != config.width or sizes.depth < max(config.layers):
        raise InputError(f"{folder}: the weights need {config.repository}, not this model")
    weight, bias = (tensors[f"esm.contact_head.regression.{leaf}"] for leaf in ("weight", "bias"))
    contact_head = np.asarray(weight).reshape(sizes.depth, sizes.heads), np.asarray(bias)[0]
    return LanguageModel(parameters(tensors, sizes), *contact_head, sizes, config.layers)
