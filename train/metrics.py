"""A run's measurements, as JSON lines and for TensorBoard."""

import json
import logging
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from tensorboardX import SummaryWriter

from jaxthread.io.text import write_text
from train.hosts import is_first
from train.task import Terms

log = logging.getLogger(__name__)


class Metrics:
    def __init__(self, out: Path, done: int) -> None:
        """What a killed run reported after its last checkpoint, at step `done`, is dropped."""
        self.path, self.started = out / "metrics.jsonl", time.perf_counter()
        self.history: list[dict[str, float]] = []
        self.pending: tuple[int, Terms] | None = None
        self.lines = self.path.read_text().splitlines(True) if self.path.exists() else []
        self.lines = [line for line in self.lines if json.loads(line)["step"] <= done]
        self.board = SummaryWriter(
            str(out / "tensorboard"), purge_step=done + 1, write_to_disk=is_first()
        )

    def add(self, step: int, terms: Terms) -> None:
        """Each step is read when the next is under way, so that the devices never wait."""
        self.read()
        self.pending = step, terms

    def read(self) -> None:
        if self.pending:
            step, terms = jax.device_get(self.pending)
            self.history.append({name: float(value) for name, value in terms.items()})
            if self.history[-1]["skipped"]:
                log.warning("skipped step %d: its loss or gradient is not finite", step)
        self.pending = None

    def report(self, step: int, validation: Mapping[str, float]) -> None:
        """The means over the steps since the last report."""
        self.read()
        good = [terms for terms in self.history if not terms["skipped"]]
        means = {name: np.mean([terms[name] for terms in good]) for name in good[0]} if good else {}
        measured: dict[str, Any] = {
            **means,
            "skipped": 1 - len(good) / len(self.history),
            **validation,
        }
        self.history.clear()
        if not is_first():
            return
        record = {"step": step, "seconds": round(time.perf_counter() - self.started)}
        line = json.dumps(record | {name: round(float(v), 6) for name, v in measured.items()})
        log.info("%s", line)
        self.lines.append(line + "\n")
        write_text(self.path, "".join(self.lines))
        for name, value in measured.items():
            self.board.add_scalar(name, value, step)
        self.board.flush()

    def close(self) -> None:
        self.board.close()
