"""Where the weights, the language model and the downloads are. Nothing here imports JAX."""

import hashlib
import os
from pathlib import Path

import platformdirs

from jaxthread.io.text import as_path
from jaxthread.runtime.files import real
from jaxthread.values.errors import InputError

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the folder inside the package; a checkout has it beside the package.
SHIPPED = (PACKAGE if (PACKAGE / "checkpoints").is_dir() else PACKAGE.parent) / "checkpoints"
OFFLINE = "JAXTHREAD_OFFLINE"


def is_offline() -> bool:
    return os.environ.get(OFFLINE, "").lower() not in ("", "0", "no", "false")


def libraries_folder() -> Path:
    usual = platformdirs.user_data_path("jaxthread") / "libraries"
    return as_path(os.environ.get("JAXTHREAD_LIBRARIES") or usual)


def entries_folder() -> Path:
    usual = platformdirs.user_cache_path("jaxthread") / "entries"
    return as_path(os.environ.get("JAXTHREAD_ENTRIES") or usual)


def weights_folder(named: str | os.PathLike[str] | None) -> Path:
    return real(as_path(named or SHIPPED))


def language_folder(named: str | os.PathLike[str] | None) -> Path | None:
    """None stands for the hub's copy."""
    chosen = named or os.environ.get("JAXTHREAD_LANGUAGE_MODEL")
    return real(as_path(chosen)) if chosen else None


def digest_of_language_model(folder: Path | None) -> str:
    """By its contents. With no folder it is the hub's, which the weights name."""
    if folder is None:
        return "hub"
    digest = hashlib.sha256()
    for name in ("config.json", "model.safetensors"):
        try:
            with (folder / name).open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        except OSError as error:
            raise InputError(f"{folder / name}: {error.strerror}") from error
    return digest.hexdigest()[:16]
