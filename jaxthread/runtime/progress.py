"""A progress bar for long work, shown only on a terminal."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from rich.console import Console
from rich.progress import DownloadColumn, Progress, TransferSpeedColumn, track

T = TypeVar("T")

FEW = 4
SHOWING = threading.Lock()


def tracked(items: Iterable[T], total: int, description: str) -> Iterator[T]:
    """Only the outermost of nested loops gets a bar."""
    console = Console(stderr=True)
    if total <= FEW or not console.is_terminal or not SHOWING.acquire(blocking=False):
        yield from items
        return
    try:
        yield from track(items, description, total, console=console, transient=True)
    finally:
        SHOWING.release()


@contextmanager
def counting_bytes(done: int, total: int | None) -> Iterator[Callable[[int], None]]:
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), DownloadColumn(), TransferSpeedColumn()
    hidden = not console.is_terminal or SHOWING.locked()
    with Progress(*columns, console=console, transient=True, disable=hidden) as bar:
        yield partial(bar.advance, bar.add_task("Fetching", total=total, completed=done))
