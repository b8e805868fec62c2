"""Names for files and folders, from users' ids."""

import re
from collections.abc import Iterable


def folder_names(ids: Iterable[str], in_use: Iterable[str] = ()) -> list[str]:
    """A name for each id that stays inside the output folder, and differs from the others' even
    where the file system ignores case."""
    names: list[str] = []
    taken = {name.lower() for name in in_use}
    for text in ids:
        stem = re.sub(r"[^A-Za-z0-9._-]|^[.-]|\.$", "_", text)[:120]
        name, copies = stem, 1
        while name.lower() in taken:
            copies += 1
            name = f"{stem}_{copies}"
        taken.add(name.lower())
        names.append(name)
    return names
