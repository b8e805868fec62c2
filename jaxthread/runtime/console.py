"""Running a command line: messages on standard error, and one line for bad input."""

import io
import logging
import os
import sys

import platformdirs
import typer

from jaxthread.values.errors import InputError


def new_app(description: str) -> typer.Typer:
    return typer.Typer(
        help=description,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def run(app: typer.Typer, name: str) -> None:
    handler = logging.StreamHandler()
    logging.basicConfig(format=f"{name}: %(message)s", handlers=[handler], force=True)
    for package in ("jaxthread", "train", "eval"):
        logging.getLogger(package).setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A name may not fit the terminal's encoding.
    try:
        app()
    except InputError as error:
        sys.exit(f"{name}: {error}")
    except OSError as error:
        sys.exit(f"{name}: {error.filename or 'output'}: {error.strerror or error}")


def keep_compiled_code() -> None:
    """Let later runs skip compiling. JAX reads these when it is imported; the user's own win."""
    cache = platformdirs.user_cache_path("jaxthread") / "compiled"
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
