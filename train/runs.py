"""The settings that a run began with, which it must keep when it is resumed."""

import json
from pathlib import Path
from typing import Any

from jaxthread.io.text import read_text, write_text
from jaxthread.io.weights import CONFIGS
from jaxthread.values.errors import InputError
from train import hosts

FORMAT = 3
"""Of a run's folder. The first had one batch a step, and saved neither the key nor the step. The
first two drew other examples from the data, and filed a network's sizes under its name."""


def settle(
    path: Path, asked: dict[str, Any], defaults: dict[str, Any], made_of: dict[str, Any]
) -> dict[str, Any]:
    """The settings of the run at `path`: those that it began with, or for a new one, these.

    `made_of` describes the network and its data. An older format's description cannot be compared.
    """
    asked = json.loads(json.dumps({n: v for n, v in (asked | made_of).items() if v is not None}))
    new = {"format": FORMAT} | defaults | asked
    saved: dict[str, Any] = json.loads(read_text(path)) if path.exists() else new
    if saved.get("format", 1) > FORMAT:
        raise InputError(f"{path.parent}: that run needs a newer jaxthread")
    names = asked.keys() | (saved.keys() - defaults.keys() - {"format"})
    if saved.get("format", 1) < FORMAT:
        names = asked.keys() - made_of.keys()
    if differing := [name for name in sorted(names) if saved.get(name) != asked.get(name)]:
        raise InputError(
            f"{path}: that run has other settings or data ({', '.join(differing)}); "
            "choose another --out"
        )
    hosts.wait_for_all()
    if hosts.is_first() and not path.exists():
        write_text(path, json.dumps(saved, indent=2))
    return saved


def sizes_in_older_run(out: Path) -> dict[str, Any] | None:
    """Its network keeps them, though the presets have changed."""
    path = out / "run.json"
    saved = json.loads(read_text(path)) if path.exists() else {}
    return next((saved[name] for name in CONFIGS if name in saved), None)
