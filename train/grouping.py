"""Labels like SCOP's for structures that have none, so that pairs and splits can be made of them.

Longest first, each structure joins the likest earlier leader, or leads a group of its own. The
screen's keys say which few leaders are worth TM-align's time.
"""

import logging
from collections import Counter
from collections.abc import Sequence

import numpy as np

from jaxthread.aligners.loading import load_aligner, screen_of
from jaxthread.features.quantised import dequantise
from jaxthread.runtime.progress import tracked
from jaxthread.values.proteins import Template
from train.references import tm_align

TRIED = 5
SAME_SUPERFAMILY = 0.7
SAME_FOLD = 0.5
"""TM-scores, as the mean of those over each protein's length."""

log = logging.getLogger(__name__)


def labels_by_structure(proteins: Sequence[Template]) -> list[dict[str, str]]:
    """The rows of a table of labels. Every tenth fold is for validation, and none for tests."""
    screen = screen_of(load_aligner())
    assert screen
    leaders: list[Template] = []
    keys = np.zeros((len(proteins), screen.model.config.key_width), np.float32)
    labels: dict[str, str] = {}
    superfamilies: Counter[str] = Counter()
    for protein in tracked(sorted(proteins, key=len, reverse=True), len(proteins), "Grouping"):
        key = dequantise(screen.summarise(protein).keys)[0]
        nearest = np.argsort(-keys[: len(leaders)] @ key)[:TRIED]
        pairs = [tm_align(protein, leaders[i]) for i in nearest]
        tm, leader = max(
            (((p.tm_query + p.tm_template) / 2, p.template) for p in pairs), default=(0, "")
        )
        if tm >= SAME_SUPERFAMILY:
            labels[protein.name] = labels[leader]
            continue
        fold = labels[leader].split(".")[1] if tm >= SAME_FOLD else str(len(superfamilies) + 1)
        superfamilies[fold] += 1
        labels[protein.name] = f"x.{fold}.{superfamilies[fold]}.1"
        keys[len(leaders)] = key
        leaders.append(protein)
    log.info("grouped into %d folds and %d superfamilies", len(superfamilies), len(leaders))
    return [
        {"id": name, "sccs": sccs, "split": "train" if int(sccs.split(".")[1]) % 10 else "val"}
        for name, sccs in labels.items()
    ]
