"""Finding and reading the publisher's ESM-2 files."""

import json
from pathlib import Path

import jax
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors import SafetensorError, safe_open

from jaxthread.nets.esm import EsmConfig
from jaxthread.values.errors import InputError

FILES = ("config.json", "model.safetensors")


def fetch(repository: str, file: str) -> Path:
    """A hub file, from the local cache without touching the network if it is there."""
    cached = try_to_load_from_cache(repository, file)
    if isinstance(cached, str):
        return Path(cached)
    try:
        return Path(hf_hub_download(repository, file))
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
