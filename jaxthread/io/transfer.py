"""Fetching one file over HTTP, going on from where a dropped line or a killed run left it."""

import hashlib
import logging
import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import requests
import urllib3

from jaxthread.io.locations import is_offline
from jaxthread.io.text import CHUNK
from jaxthread.runtime.files import check_room
from jaxthread.runtime.progress import counting_bytes
from jaxthread.values.errors import InputError, Unreachable
from jaxthread.version import __version__

TIMEOUTS = (10.0, 30.0)
"""In seconds: to connect, and between two bytes."""
FIRST_PAUSE = 1.0
LONGEST_PAUSE = 120
PASSING = (408, 429, 500, 502, 503, 504)
"""The answers after which it is worth asking again."""
DROPPED = (requests.ConnectionError, requests.Timeout, urllib3.exceptions.HTTPError)

log = logging.getLogger(__name__)


class Setback(Exception):
    def __init__(self, cause: str, pause: float = 0) -> None:
        super().__init__(cause)
        self.pause = pause
        """What the server asked for, in seconds."""


def check_status(response: requests.Response, url: str) -> None:
    answer, pause = f"the server answered {response.status_code}", 0.0
    if response.status_code in PASSING:
        with suppress(urllib3.exceptions.InvalidHeader):
            pause = urllib3.Retry().get_retry_after(response.raw) or 0
        raise Setback(answer, pause)
    if response.status_code not in (200, 206, 416):
        gone = response.status_code in (404, 410)
        raise InputError(f"{url}: {answer}" + (", so it has no such file" if gone else ""))


@dataclass
class Transfer:
    url: str
    path: Path
    """What is here already is taken for the file's start, if the server's copy is the same."""
    spare: int = 0
    """So many more bytes must be free on the disk."""
    unless: str | None = None
    """A `version` that is not wanted again."""

    @property
    def note(self) -> Path:
        return self.path.with_name(f"{self.path.name}.version")

    def held(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def version(self) -> str:
        """A hash of the address, which may hold a password; the size; and the server's tag."""
        return self.note.read_text("utf-8") if self.note.exists() else ""

    def attempt(self) -> bool:
        headers = {"User-Agent": f"jaxthread/{__version__}", "Accept-Encoding": "identity"}
        source = hashlib.sha256(os.fsencode(self.url)).hexdigest()
        if held := self.held() if self.version().startswith(source) else 0:
            headers["Range"] = f"bytes={held}-"
        with requests.get(self.url, headers=headers, stream=True, timeout=TIMEOUTS) as response:
            check_status(response, self.url)
            said, start = response.headers, 0
            size = str(response.raw.length_remaining or "")
            if response.status_code != 200:
                span = re.fullmatch(r"bytes (\d+|\*)-?\d*/(\d+)", said.get("Content-Range", ""))
                start, size = (int(span[1].replace("*", span[2])), span[2]) if span else (-1, "")
            tag = said.get("ETag") or said.get("Last-Modified") or ""
            version = f"{source} {size} {tag}"
            if tag and version == self.unless:
                return False
            # A refusal of the range, as when the file is whole already, need not carry the tag.
            if response.status_code != 200 and not (
                start == held and self.version().startswith(version)
            ):
                self.path.unlink(missing_ok=True)
                raise Setback("the file has changed on the server")
            if response.status_code == 416:
                return True
            check_room(self.path.parent, int(size or 0) - self.held() + self.spare)
            with self.path.open("ab" if start else "wb", buffering=0) as file:
                self.note.write_text(version, "utf-8")
                with counting_bytes(start, int(size) if size else None) as advance:
                    while chunk := response.raw.read1(CHUNK, decode_content=False):
                        advance(file.write(chunk))
        if size and self.held() != int(size):
            raise Setback("the line dropped")
        return True

    def run(self, tries: int) -> bool:
        """False if it is not wanted. Only a try that gets no further counts among the `tries`."""
        if is_offline():
            raise Unreachable("jaxthread was told to work offline")
        failures, furthest = 0, self.held()
        while True:
            try:
                return self.attempt()
            except requests.exceptions.SSLError as error:
                raise Unreachable(f"{self.url}: no secure connection could be made") from error
            except DROPPED as error:
                has_begun = isinstance(error, urllib3.exceptions.HTTPError)
                setback = Setback("the line dropped" if has_begun else "no answer came")
            except requests.RequestException as error:
                raise InputError(f"{self.url}: cannot be fetched ({error})") from error
            except Setback as error:
                setback = error
            failures = 1 if self.held() > furthest else failures + 1
            furthest = max(furthest, self.held())
            pause = max(setback.pause, FIRST_PAUSE * 2 ** (failures - 1))
            if failures >= tries or pause > LONGEST_PAUSE:
                raise Unreachable(f"{self.url}: {setback}")
            log.info("%s: %s; trying again in %.0f s", self.url, setback, pause)
            time.sleep(pause)
