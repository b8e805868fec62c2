"""With JAX_ENABLE_X64=1, which is read at import and so needs a process of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxthread
from jaxthread.aligners.loading import METHODS
from jaxthread.io.structure import read_template


def run_everything(path):
    template, threader = read_template(path), jaxthread.Threader.load()
    sequence = template.sequence
    alignments = {m: jaxthread.align(sequence, template, method=m) for m in METHODS}
    model = jaxthread.build_model(jaxthread.search(sequence, path))
    pair, matches = (threader.query(sequence), threader.template(template)), np.eye(70)
    wide = jax.tree.map(lambda a: a.astype(float), pair)
    # Types that disagree fail while a function is traced, so these need not be compiled.
    gradient = jax.grad(lambda threader, pair: threader.loss(*pair, matches), 1)
    return {
        "right": {m: int(matches[*a.pairs.T].sum()) for m, a in alignments.items()},
        "error": np.linalg.norm(model.alpha_carbons - template.alpha_carbons, axis=1).mean(),
        "types": [
            str(jax.eval_shape(gradient, threader, p)[0].residues.dtype) for p in (pair, wide)
        ],
    }


def test_every_method_the_model_and_the_threader_work(examples):
    # Unoptimised code compiles faster, and runs only once.
    settings = {"JAX_ENABLE_X64": "1", "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    command = [sys.executable, __file__, examples / "templates/1A8O.pdb.gz"]
    run = subprocess.run(command, env=os.environ | settings, stdout=subprocess.PIPE, check=True)
    found = json.loads(run.stdout)
    assert found["right"] == pytest.approx(dict.fromkeys(METHODS, 70), abs=5)
    assert found["error"] < 1
    assert found["types"] == ["float32", "float64"]


if __name__ == "__main__":
    print(json.dumps(run_everything(Path(sys.argv[1]))))
