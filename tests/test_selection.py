"""Leaving templates out, folding copies and the outlines' alignment, with no network."""

import numpy as np
import pytest

from jaxthread import InputError
from jaxthread.features.quantised import dequantise, quantise
from jaxthread.library.outlines import GAP, local_scores, surprise
from jaxthread.library.selection import Selection, Sieve
from jaxthread.library.store import Entry

NAMES = [
    *("5mdh-assembly1_A", "5mdh-assembly2.cif.gz_B-2", "d5mdha1", "pdb_00005mdh_C", "pdb5mdh_D"),
    *("AF-P00750-F1-model_v4", "mine_A", "mine2_A", "x5mdh"),
]


@pytest.mark.parametrize(
    ("exclude", "left_out"),
    [
        ("5MDH", NAMES[:5]),
        (["pdb:5MDH_B"], NAMES[1:3]),
        ("p00750, MINE", NAMES[5:7]),
        (["mine*", "d5mdha1"], [NAMES[2], *NAMES[6:8]]),
    ],
)
def test_templates_are_left_out_under_any_of_their_names(exclude, left_out, caplog):
    kept = Selection(exclude).among([Entry(name, 0, 0) for name in NAMES])
    assert [entry.name for entry in kept] == [name for name in NAMES if name not in left_out]
    assert not caplog.text


def test_a_name_that_fits_nothing_is_reported_and_bad_choices_are_refused(caplog):
    entries = [Entry("one", 0, 0)]
    assert Selection("won").among(entries) == entries
    assert "no template named 'won'" in caplog.text
    with pytest.raises(InputError, match="every template"):
        Selection("*").among(entries)
    with pytest.raises(InputError, match="is a share"):
        Selection(max_identity=30)


def test_mutants_are_copies_but_parts_and_unknown_residues_are_not(dehydrogenases):
    whole, other = (protein.sequence for protein in dehydrogenases)
    mutant = "".join("W" if i % 20 == 0 else letter for i, letter in enumerate(whole))
    sequences = [mutant, other, whole[:150], whole, "X" * 50, "X" * 50]

    def sieve(**choices):
        identities = [0.95, 0.2, 1, 1, 0, 0]
        measure = np.array(identities).take
        return Sieve(whole, Selection(**choices), sequences.__getitem__, measure)

    assert sieve().groups(range(6), 9) == {0: [3], 1: [], 2: [], 4: [], 5: []}
    assert sieve().shortlist(range(6), 2) == [3, 1]
    assert sieve(keep_copies=True).shortlist(range(6), 4) == [0, 1, 2, 3]
    assert sieve(max_identity=0.96).groups(range(6), 2) == {0: [], 1: []}


def test_outlines_score_as_the_recursion_does_cell_by_cell():
    rng = np.random.default_rng(0)
    probe = rng.normal(size=(6, 4)).astype(np.float32)
    templates = [quantise(rng.normal(size=(length, 3))) for length in (1, 5, 9)]
    expected = []
    for template in templates:
        matches = probe[:, :-1] @ dequantise(template).T + probe[:, -1:]
        table = np.zeros((len(probe) + 1, len(template) + 2))
        for (i, j), match in np.ndenumerate(matches):
            ways = table[i, j + 1] + match, table[i, j] + match - GAP, table[i, j + 2] - GAP
            table[i + 1, j + 2] = max(0, *ways)
        expected.append(table.max())
    assert local_scores(probe, [t.tobytes() for t in templates]) == pytest.approx(expected, 1e-4)


def test_a_long_template_gains_nothing_by_its_length():
    lengths = np.arange(40, 900)
    scores = np.log(lengths) * 5 + np.random.default_rng(0).normal(0, 0.1, len(lengths))
    scores[20] += 1
    assert surprise(scores, lengths).argmax() == 20
