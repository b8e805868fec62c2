"""What an archive or a database of structures is made of."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from jaxthread.values.errors import InputError
from jaxthread.values.proteins import Template


class Unusable(InputError):
    """The whole collection is at fault, not one of its members."""


class Member(NamedTuple):
    name: str
    contents: bytes
    """They tell whether it has changed."""
    read: Callable[[], list[Template]]


class Members(NamedTuple):
    total: int
    each: Iterator[Member]
    stamp: str = ""
    """The sizes and times of the files that they are in."""
