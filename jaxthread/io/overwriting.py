"""What may be overwritten: never an input, and no file of the user's that they did not name."""

import gzip
import hashlib
import json
import os
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from uuid import uuid4

from jaxthread.io.profiles import profiles_in
from jaxthread.io.structure import is_structure_file
from jaxthread.io.text import (
    STANDARD_STREAM,
    as_path,
    encoded,
    read_bytes,
    without_gz,
    write_bytes,
)
from jaxthread.runtime.files import real, scratch_for
from jaxthread.values.errors import InputError

Inputs = tuple[Path, ...]
"""The files and folders that a result was made from."""

STORES = ("library.sqlite*", "config.json", "model.safetensors", "arrays-*/**/*")
"""What is read in the folder of a library, of weights or of a language model."""
SIGNED_WITHIN = 4096
SIGNATURE = re.compile(rb"\n(?:REMARK  99|#) WRITTEN BY JAXTHREAD ([0-9a-f]{16}) *(?=\n)")


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def signed(text: str) -> str:
    """PDB or mmCIF text, with a remark by which we know it again for as long as it is unchanged."""
    remark = f"WRITTEN BY JAXTHREAD {checksum(text.encode())}"
    if text.startswith("data_"):
        return text.replace("\n", f"\n# {remark}\n", 1)
    line = f"REMARK  99 {remark}"
    return re.sub(r"\n(?=REMARK|DBREF|SEQRES|CRYST1|ATOM)", f"\n{line:<80}\n", text, count=1)


def is_signed_file(path: Path) -> bool:
    if not (found := SIGNATURE.search(stored_at(path, SIGNED_WITHIN) or b"")):
        return False
    return found[1].decode() == checksum((stored_at(path) or b"").replace(found[0], b"", 1))


def inputs_among(*sources: object) -> Inputs:
    """Of a call's arguments, which may also be sequences, objects or None."""
    paths = dict.fromkeys(as_path(s) for s in sources if isinstance(s, str | os.PathLike) and s)
    named = (Path("/dev/stdin") if path == STANDARD_STREAM else path for path in paths)
    # Unlike Path's, this test bears a sequence that is too long for a file's name.
    return tuple(path.absolute() for path in named if os.path.exists(path))  # noqa: PTH110


def read_in(folder: Path) -> Iterator[Path]:
    for pattern in STORES:
        yield from folder.glob(pattern)
    structures = list(filter(is_structure_file, folder.rglob("*")))
    profiles = profiles_in({path.parent for path in structures})
    for path in structures:
        yield from (path, *profiles.get(without_gz(path).with_suffix(""), ()))


def check_not_input(path: Path, inputs: Inputs) -> None:
    """Under any of its names. A structure that we wrote is never read as part of a folder."""
    if path == STANDARD_STREAM or not path.is_file():
        return
    for source in inputs:
        for file in read_in(source) if source.is_dir() else [source]:
            same = file.is_file() and file.samefile(path)
            if same and not (file != source and is_signed_file(path)):
                raise InputError(f"{path}: is also an input, and would be overwritten")


def stored_at(path: Path, start: int | None = None) -> bytes | None:
    """The contents, or only their `start`. None for anything but a file that can be read."""
    try:
        if not path.is_file():
            return None
        if start is None:
            return read_bytes(path.absolute())
        with (open if path == without_gz(path) else gzip.open)(path, "rb") as file:
            return bytes(file.read(start))
    except (InputError, OSError, EOFError, zlib.error):
        return None


def needs_writing(path: Path, new: bytes, inputs: Inputs, ours: Sequence[str] = ()) -> bool:
    """For a file that the user did not name. `ours` are checksums of what we have put there.

    Raises if anything of the user's would be lost. Nothing is, if `new` begins with the old.
    """
    if not os.path.lexists(path):
        return True
    if (old := stored_at(path)) == new:
        return False
    check_not_input(path, files_among(inputs))
    if old is None or not (new.startswith(old) or checksum(old) in ours):
        raise InputError(
            f"{path}: would be overwritten, and is not as jaxthread wrote it; "
            "move it, or write elsewhere"
        )
    return True


def files_among(inputs: Inputs) -> Inputs:
    return tuple(path for path in inputs if not path.is_dir())


def write_structures(files: Mapping[Path, str], inputs: Inputs) -> None:
    """Coordinate files that come with another file. If one may not be written, none is."""

    def ours(path: Path) -> list[str]:
        return [checksum(stored_at(path) or b"")] if is_signed_file(path) else []

    contents = {path: encoded(signed(text)) for path, text in files.items()}
    for path in [p for p, new in contents.items() if needs_writing(p, new, inputs, ours(p))]:
        write_bytes(path, contents[path])


def remove_structure(path: Path, inputs: Inputs) -> None:
    """If it is as we wrote it, and no input."""
    if is_signed_file(path) and real(path) not in map(real, inputs):
        path.unlink()


@dataclass(frozen=True)
class Record:
    """What we have written in a folder. It is kept there, in a hidden file."""

    files: dict[str, list[str]] = field(default_factory=dict)
    """Checksums by name: the old and the new, while a file is being replaced."""
    token: str = ""
    """Names the scratch files, while they are being written."""
    about: dict[str, str] = field(default_factory=dict)

    @classmethod
    def at(cls, path: Path) -> "Record":
        """An empty one, if there is none that can be read."""
        try:
            stored = json.loads(stored_at(path) or b"")
            return cls(dict(stored["files"]), str(stored["token"]), dict(stored["about"]))
        except (ValueError, TypeError, KeyError):
            return cls()

    def as_bytes(self) -> bytes:
        return json.dumps(asdict(self), indent=1).encode()

    def is_whole(self, folder: Path) -> bool:
        return not self.token and all(
            sums == [checksum(stored_at(folder / name) or b"")] for name, sums in self.files.items()
        )


def write_folder(
    record: Path, old: Record, files: Mapping[str, str], inputs: Inputs, **about: str
) -> None:
    """Put `files` beside `record`, in place of those of `old`. If one may not go there, none does.

    The record is written before and after, so the next run can take over from a killed one.
    """
    folder = record.parent
    contents = {
        name: encoded(signed(text) if name.endswith((".pdb", ".cif")) else text)
        for name, text in files.items()
    }
    changed = [
        name
        for name, new in contents.items()
        if needs_writing(folder / name, new, inputs, old.files.get(name, ()))
    ]
    earlier = {name: folder / name for name in old.files}
    earlier = {name: p for name, p in earlier.items() if real(folder) in real(p).parents}
    for path in earlier.values() if old.token else ():
        scratch_for(real(path), old.token).unlink(missing_ok=True)

    new = Record({name: [checksum(data)] for name, data in contents.items()}, "", about)
    both = {name: [*old.files.get(name, ()), *sums] for name, sums in new.files.items()}
    pending = replace(new, files=old.files | both, token=uuid4().hex)
    write_bytes(record, pending.as_bytes())
    for name in changed:
        write_bytes(folder / name, contents[name], pending.token)
    for name in earlier.keys() - contents.keys():
        unchanged = checksum(stored_at(earlier[name]) or b"") in old.files[name]
        if unchanged and real(earlier[name]) not in map(real, inputs):
            earlier[name].unlink(missing_ok=True)
    write_bytes(record, new.as_bytes())
