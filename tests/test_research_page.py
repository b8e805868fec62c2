"""The programs of docs/research.md, as they stand on the page."""

import re
from contextlib import chdir
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxthread


@pytest.fixture(scope="module")
def page(examples, tmp_path_factory):
    folder, names = tmp_path_factory.mktemp("research"), {}
    (folder / "examples").symlink_to(examples)
    text = (examples.parent / "docs/research.md").read_text()
    with chdir(folder):
        exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names)
    return SimpleNamespace(folder=folder, **names)


def test_the_designed_sequence_comes_to_fit(page):
    assert page.design_losses[-1] < 0.7 * page.design_losses[0]
    assert len(page.designed) == 30


def test_fine_tuning_lowers_the_loss_and_is_saved(page):
    before, after = (
        np.mean([page.step(params, page.state, page.threader, pair)[2] for pair in page.pairs[::3]])
        for params in (page.threader.params, page.params)
    )
    assert after < before
    options = {"residues": "1-30", "weights": page.folder / "tuned"}
    saved = jaxthread.align(page.designed, page.folder / page.STRUCTURE, **options)
    assert_array_equal(saved.confidence, page.alignment.confidence)


def test_the_alignment_depends_on_the_templates_shape_and_not_on_its_place(page):
    assert page.by_position[page.most_important].min() > np.median(page.by_position) > 0
    assert abs(page.gradient.alpha_carbons.sum(0)).max() < 1e-3 * page.by_position.sum()
