"""Where the weights and the language model are. Nothing here imports JAX."""

import os
from pathlib import Path

from jaxthread.io.text import as_path
from jaxthread.runtime.files import real

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the folder inside the package; a checkout has it beside the package.
SHIPPED = (PACKAGE if (PACKAGE / "checkpoints").is_dir() else PACKAGE.parent) / "checkpoints"


def weights_folder(named: str | os.PathLike[str] | None) -> Path:
    return real(as_path(named or SHIPPED))


def language_folder(named: str | os.PathLike[str] | None) -> Path | None:
    """None stands for the hub's copy."""
    chosen = named or os.environ.get("JAXTHREAD_LANGUAGE_MODEL")
    return real(as_path(chosen)) if chosen else None
