"""A progress bar for long work, shown only on a terminal."""

from collections.abc import Iterable
from typing import TypeVar

from rich.console import Console
from rich.progress import track

T = TypeVar("T")

FEW = 4


def tracked(items: Iterable[T], total: int, description: str) -> Iterable[T]:
    console = Console(stderr=True)
    if total <= FEW or not console.is_terminal:
        return items
    return track(items, description, total, console=console, transient=True)
