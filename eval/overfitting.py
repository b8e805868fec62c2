"""Whether a network can learn ten pairs by heart, which a sound one must."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from eval.tables import print_table
from jaxthread.io.weights import Weights
from train.batches import longer_side
from train.dataset import Dataset
from train.loop import Schedule
from train.stages import train_stage
from train.task import Choices

PAIRS = 10


def report(data: Dataset, choices: Choices, schedule: Schedule) -> None:
    """DRNF, on the most remote short pairs that share no protein."""
    chosen, used = [], set[str]()
    for pair in sorted(data.pairs["train"], key=lambda pair: pair.tm):
        if longer_side(pair) <= choices.max_length and used.isdisjoint(pair[:2]):
            chosen.append(pair)
            used.update(pair[:2])
    data.pairs["train"] = data.pairs["val"] = chosen[:PAIRS]
    with TemporaryDirectory() as out:
        untrained = Weights(data.store.config, data.store.projection)
        train_stage("drnf", data, untrained, choices, schedule, Path(out))
        records = map(json.loads, Path(out, "metrics.jsonl").read_text().splitlines())
    print_table(
        f"The {choices.preset} DRNF on {len(data.pairs['val'])} pairs",
        ["step", "loss", "recall on the same pairs"],
        ([record["step"], record["loss"], record["validation_recall"]] for record in records),
    )
