"""Which superfamilies go where. The choice is a hash of the label, so it never drifts."""

import hashlib
from collections.abc import Iterable

SPLITS = ("train", "val", "test")
HELD_OUT_FOLDS = 0.03
HELD_OUT_SUPERFAMILIES = 0.05


def fold(sccs: str) -> str:
    return ".".join(sccs.split(".")[:2])


def superfamily(sccs: str) -> str:
    return ".".join(sccs.split(".")[:3])


def lot(label: str) -> float:
    return int(hashlib.sha256(label.encode()).hexdigest()[:8], 16) / 16**8


def split_superfamilies(labels: Iterable[str]) -> dict[str, str]:
    """A tenth each to `val` and `test`, and at least one each where there are three or more."""
    names = sorted({superfamily(sccs) for sccs in labels}, key=lot)
    tenth = max(1, len(names) // 10) if len(names) >= 3 else 0
    splits = ["val"] * tenth + ["test"] * tenth + ["train"] * (len(names) - 2 * tenth)
    return dict(zip(names, splits, strict=True))


def is_held_out(sccs: str) -> bool:
    """Whether a training domain is kept from the first networks, for later stages to learn from."""
    return lot(fold(sccs)) < HELD_OUT_FOLDS or lot(superfamily(sccs)) < HELD_OUT_SUPERFAMILIES
