"""`jax.jit` for inference, with the traced program kept on disk beside JAX's compiled code.

JAX's own cache is keyed by the lowered program, so a new process must still trace and lower each
function, which takes longer than running it on a pair. `jax.export` stores that work.
"""

import hashlib
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar

import flax
import jax
import jaxlib
from jax import export

from jaxthread.runtime.files import replacing
from jaxthread.runtime.startup import drop_damaged_code

R = TypeVar("R")
T = TypeVar("T", bound=type)

tracing = threading.Lock()


def returned(kind: T) -> T:
    """Mark a named tuple that a `kept` function returns."""
    export.register_namedtuple_serialization(
        kind, serialized_name=f"{kind.__module__}.{kind.__name__}"
    )
    return kind


@cache
def code_version() -> str:
    digest = hashlib.sha256(f"{jax.__version__} {jaxlib.__version__} {flax.__version__}".encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def cache_folder() -> Path | None:
    """JAX's compilation cache, if it has one on a local disk."""
    config: Any = jax.config
    folder = str(config.jax_compilation_cache_dir or "")
    return None if not folder or "://" in folder else Path(os.path.expanduser(folder))  # noqa: PTH111


def mend_cache() -> None:
    if folder := cache_folder():
        drop_damaged_code(folder)


def read_program(path: Path) -> bytes | None:
    """None if it is missing or damaged. Its checksum comes first."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    return stored[32:] if hashlib.sha256(stored[32:]).digest() == stored[:32] else None


@cache
def program(
    folder: Path, function: Any, static: tuple[Any, ...], tree: Any, shapes: Any, settings: Any
) -> Callable[..., Any]:
    """It takes the leaves of the arguments that are not static."""
    name = repr((code_version(), function.__qualname__, static, tree, shapes, settings))
    path = folder / "traced" / hashlib.sha256(name.encode()).hexdigest()
    if (stored := read_program(path)) is None:

        @jax.jit
        def flat(*leaves: Any) -> Any:
            return function(*static, *tree.unflatten(leaves))

        specs = [
            jax.ShapeDtypeStruct(shape, dtype, weak_type=weak) for shape, dtype, weak in shapes
        ]
        stored = bytes(export.export(flat)(*specs).serialize())
        with suppress(OSError), replacing(path) as scratch:
            scratch.write_bytes(hashlib.sha256(stored).digest() + stored)
    return jax.jit(export.deserialize(bytearray(stored)).call)


def run(function: Any, jitted: Any, static: tuple[Any, ...], arguments: tuple[Any, ...]) -> Any:
    config: Any = jax.config
    folder, (leaves, tree) = cache_folder(), jax.tree.flatten(arguments)
    if not folder or any(isinstance(a, jax.core.Tracer) for a in leaves):
        return jitted(*static, *arguments)
    shapes = tuple((t.shape, t.dtype, t.weak_type) for t in map(jax.typeof, leaves))
    settings = jax.default_backend(), config.jax_enable_x64, config.jax_default_matmul_precision
    with tracing:
        found = program(folder, function, static, tree, shapes, settings)
    return found(*leaves)


def kept(statics: int = 0) -> Callable[[Callable[..., R]], Callable[..., R]]:
    """The first `statics` arguments are static, and their `repr` must say all that they are.

    With no compilation cache set, or inside another transformation, this is `jax.jit`.
    """

    def decorate(function: Callable[..., R]) -> Callable[..., R]:
        jitted = jax.jit(function, static_argnums=range(statics))

        @wraps(function)
        def call(*arguments: Any) -> Any:
            return run(function, jitted, arguments[:statics], arguments[statics:])

        return call

    return decorate
