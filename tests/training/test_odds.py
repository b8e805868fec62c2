"""The search's calibration, on made-up scores whose true log-odds are known."""

from types import SimpleNamespace

import numpy as np
from numpy.testing import assert_allclose

from jaxthread.values.calibration import PRIOR
from train import odds
from train.observing import Searched, chances
from train.sensitivity import FAMILY, FOLD, OTHER, SELF, sensitivity

TRIALS = SimpleNamespace(numbers={"query": -1})


def search(rng, kind="plain", bonus=0):
    """Each stage sees an independent score whose log-likelihood ratio is 2 x - 2."""
    related = (rng.random(500) < PRIOR) & (kind != "decoy")
    screen, aligner = rng.normal(size=(2, 500)) + 2 * related + bonus
    chance = chances(screen, related, whole_shortlist=False)
    aligned = np.flatnonzero(rng.random(500) < chance)
    features = np.column_stack([aligner, np.ones(500)])[aligned]
    trial = SimpleNamespace(kind=kind, name="query")
    return Searched(trial, related, screen, aligned, 1 / chance[aligned], features)


def test_the_joint_score_adds_the_aligners_evidence_to_the_screens(monkeypatch):
    monkeypatch.setattr(odds, "SURE_PRECISION", 0)
    rng = np.random.default_rng(0)
    fitted = odds.fit_cascade(TRIALS, [search(rng) for _ in range(600)])
    assert_allclose(fitted["same_fold"], [2, np.log(PRIOR / (1 - PRIOR)) - 2], atol=0.15)
    assert_allclose(fitted["joint"], [1, 2, -2], atol=0.25)
    assert (np.diff(fitted["tail"]) < 0).all()


def test_a_likely_decoy_lowers_both_stages_alike(monkeypatch):
    rng = np.random.default_rng(0)
    searches = [*(search(rng) for _ in range(100)), search(rng, "decoy", bonus=1)]
    scores = []
    for most in (0, 1):
        monkeypatch.setattr(odds, "MOST_CAUTION", most)
        fitted = odds.fit_cascade(TRIALS, searches)
        screened = np.dot(fitted["same_fold"], [3, 1])
        scores.append([screened, np.dot(fitted["joint"], [screened, 2, 1])])
    assert_allclose(np.subtract(*scores), 1, atol=1e-3)


def test_sensitivity_stops_at_the_first_false_hit():
    related = np.array([SELF, FAMILY, FOLD, OTHER, FAMILY])
    assert_allclose(sensitivity(range(5), related), [0.5, np.nan, 1])
