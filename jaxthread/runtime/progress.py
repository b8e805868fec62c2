"""A progress bar for long work, shown only on a terminal."""

import threading
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import track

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
