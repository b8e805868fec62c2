"""A differentiable alignment layer: the five-state alignment CRF, arrays in and arrays out."""

from jaxthread.crf.operations import (
    Decoded,
    alignment_score,
    entropy,
    expected_transitions,
    log_partition,
    log_probability,
    marginals,
    max_accuracy,
    max_accuracy_path,
    sample,
    smoothed_viterbi,
    state_marginals,
    straight_through,
    viterbi,
)
from jaxthread.crf.options import TRANSITIONS, Options, affine_gaps

__all__ = [
    "TRANSITIONS",
    "Decoded",
    "Options",
    "affine_gaps",
    "alignment_score",
    "entropy",
    "expected_transitions",
    "log_partition",
    "log_probability",
    "marginals",
    "max_accuracy",
    "max_accuracy_path",
    "sample",
    "smoothed_viterbi",
    "state_marginals",
    "straight_through",
    "viterbi",
]
