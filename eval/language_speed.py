"""The language model beside `transformers` on PyTorch, which runs in a Python of its own."""

import json
from collections.abc import Sequence
from pathlib import Path

from eval.calls import seconds
from eval.processes import chain_of, measure
from eval.tables import print_table
from jaxthread.aligners.embedding import BatchedLanguageModel
from jaxthread.io.locations import SHIPPED
from jaxthread.io.weights import read_weights
from jaxthread.nets.language import WINDOW

RESIDUES = 1200
TURNS = 2
PEER = """
import json, sys, time, torch, transformers
name, turns, *groups = sys.argv[1:]
tokens = transformers.AutoTokenizer.from_pretrained(name)
model = transformers.EsmModel.from_pretrained(name, add_pooling_layer=False).eval()
def seconds(sequences):
    start = time.perf_counter()
    with torch.inference_mode():
        model(**tokens(sequences, return_tensors="pt"), output_hidden_states=True)
    return time.perf_counter() - start
print(json.dumps([min(seconds(g.split(",")) for _ in range(int(turns))) for g in groups]))
"""


def report(python: Path, lengths: Sequence[int]) -> None:
    """Hidden states, for one sequence and for a batch. The peer has no windows for longer ones."""
    weights = read_weights(SHIPPED)
    config, model = weights.language, BatchedLanguageModel(weights)
    shapes = [
        (n, min(length, WINDOW))
        for length in lengths
        for n in sorted({1, max(1, RESIDUES // length)})
    ]
    groups = [[chain_of(length, start).sequence for start in range(n)] for n, length in shapes]
    theirs = json.loads(
        measure([python, "-c", PEER, config.repository, TURNS, *map(",".join, groups)]).output
    )

    def row(group: list[str], peer: float) -> list[object]:
        ours = min(seconds(list, model.embed(group)) for _ in range(TURNS + 1))
        residues = sum(map(len, group))
        return [
            f"{len(group)} x {len(group[0])}",
            round(residues / ours),
            round(residues / peer),
            f"{peer / ours:.2f}",
        ]

    header = ["sequences x residues", "ours", "transformers", "ratio"]
    print_table("The language model, in residues a second", header, map(row, groups, theirs))
