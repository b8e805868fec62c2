"""What would make JAX hang or stumble in this process, dealt with before any network runs."""

import json
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from jaxthread.runtime.files import replacing

forked_with_jax_running = False


def note_fork() -> None:
    global forked_with_jax_running
    # JAX's public ways to ask would start the backends, or take a lock that a lost thread holds.
    backends = getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None)
    forked_with_jax_running = bool(backends)


if os.name == "posix":
    os.register_at_fork(after_in_child=note_fork)


def check_not_forked() -> None:
    if forked_with_jax_running:
        raise RuntimeError(
            "this process was forked after JAX had started its threads, and would hang; "
            'start workers with multiprocessing.get_context("spawn")'
        )


@cache
def drop_damaged_code(folder: Path) -> None:
    """JAX warns of a damaged file in its compilation cache on every run, and never replaces it.

    Each file is unpacked once, and again when its size or time changes.
    """
    from jax._src.compilation_cache import decompress_executable

    ledger, sound = folder / "traced" / "sound.json", []
    try:
        known = set(json.loads(ledger.read_bytes()))
    except (OSError, ValueError):
        known = set()
    for path in folder.glob("jit_*-" + "[0-9a-f]" * 64 + "-cache"):
        with suppress(OSError):
            status = path.stat()
            if (stamp := f"{path.name} {status.st_size} {status.st_mtime_ns}") not in known:
                stored = path.read_bytes()
                try:
                    decompress_executable(stored)
                except Exception:  # zlib's or either zstd's, whichever JAX has
                    path.unlink()
                    continue
            sound.append(stamp)
    if set(sound) != known:
        with suppress(OSError), replacing(ledger) as scratch:
            scratch.write_text(json.dumps(sound))
