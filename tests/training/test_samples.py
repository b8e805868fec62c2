"""Composing, packing and reading the examples. No network runs here."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

from jaxthread import InputError
from jaxthread.io.coordinates import write_chain
from train.__main__ import app
from train.batches import Batches, Item
from train.chains import read_chains
from train.dataset import Dataset, Domain
from train.features import Features
from train.packing import pack, unpack
from train.residues import joined, table_of, unresolved
from train.samples import Samples


@pytest.mark.parametrize("probabilities", [False, True])
def test_packing_loses_little_and_padding_nothing(probabilities):
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(9, 2, 5)) * [1, 10, 100, 0, 0.1]
    maps = rng.random((9, 9, 3)) / 2 if probabilities else 5 * rng.normal(size=(9, 9, 3))
    maps += maps.swapaxes(0, 1)
    packed = pack(hidden, maps, probabilities)
    states, found = unpack(packed, probabilities)
    assert (abs(states - hidden) <= np.ptp(hidden, 0) / 500 + 1e-5).all()
    assert_allclose(found, maps, atol=0.007, rtol=0 if probabilities else 0.026)
    assert_array_equal(unpack(packed.padded(16), probabilities)[1][:9, :9], found)


@pytest.mark.parametrize("seed", range(4))
def test_joining_keeps_each_body_rigid_and_unmirrored(capsid, seed):
    body = table_of(Domain.of(capsid, "a.28.3.1", "train"))
    whole = joined(
        [unresolved("MHH"), body, unresolved("GGGGS"), body], np.random.default_rng(seed)
    )
    before = body["carbons"].reshape(-1, 3)
    for start in (3, 8 + len(body)):
        after = whole["carbons"][start : start + len(body)].reshape(-1, 3)
        assert_allclose(pdist(after), pdist(before), atol=1e-3)
        assert np.linalg.det((before - before.mean(0)).T @ after) > 0
    steps = np.linalg.norm(np.diff(whole["carbons"][:, 0], axis=0), axis=1)
    assert_allclose(steps, 3.8, atol=0.2)


@pytest.mark.parametrize("size", [48, 304])
def test_partners_follow_cropping_joining_and_tagging(prepared, size):
    """Residues are recognised by their torsions, which are given as their numbers."""
    data = Dataset(prepared)
    for number, (name, domain) in enumerate(data.domains.items()):
        marks = np.column_stack([np.arange(80), np.full(80, number)])
        data.domains[name] = replace(domain, torsions=marks)
    data.domains["other"] = replace(domain, sccs="a.1.1.1", torsions=None)
    features = Features(data, data.store.language.weights, "step", distances=False)
    batches, pair = Batches(Samples(data, size, fixed=False), features), data.pairs["train"][0]
    batch = batches.load([Item(pair, size)] * 24, size, np.random.default_rng(0))

    owners = [list(data.domains).index(name) for name in pair[:2]]
    for example, partners in enumerate(batch.partners):
        query, template = (truth.torsions[example] for truth in batch.truths)
        present = [
            {int(index): place for place, (index, owner) in enumerate(side) if owner == own}
            for side, own in zip((query, template), owners, strict=True)
        ]
        expected = {
            present[0][i]: present[1][j]
            for i, j in pair.matches()
            if i in present[0] and j in present[1]
        }
        assert {row: column for row, column in enumerate(partners) if column >= 0} == expected
    lengths = batch.query.arrays.length
    assert (lengths == size).all() if size < 80 else lengths.max() > 160
    assert batch.truths[0].disordered.any() == (size > 80)


@pytest.fixture
def chains(capsid, dehydrogenases, piece, tmp_path):
    folder = tmp_path / "chains"
    folder.mkdir()
    whole = replace(
        piece(dehydrogenases[1], 0, 90), deposited="MH" + dehydrogenases[1].sequence[:90]
    )
    for name in ("whole", "copy", "third"):
        write_chain(folder / f"{name}.cif", whole)
    write_chain(folder / "bare.pdb", capsid)
    rows = [
        "id\tsplit\tcluster\textent\tdomains",
        *(
            f"{n}\ttrain\t1\twhole\t1-80:c.2.1.5 81-90:d.162.1.1"
            for n in ("whole", "copy", "third")
        ),
        "bare\tval\t2\tpart\t",
    ]
    (tmp_path / "chains.tsv").write_text("\n".join(rows))
    return folder, tmp_path / "chains.tsv"


def test_chains_are_prepared_with_their_labels_and_relatives(
    run_command, structures, prepared, chains, tmp_path
):
    sources = ["--structures", structures, "--labels", structures / "labels.tsv"]
    given = ["--pairs", prepared / "pairs_train.tsv", "--chains", *chains]
    assert run_command(app, "prepare", *sources, *given, "--out", tmp_path / "data")[0] == 0
    data = Dataset(tmp_path / "data")
    whole, bare = data.domains["whole"], data.domains["bare"]
    assert (whole.folds, whole.full) == ({"c.2", "d.162"}, "mh" + whole.protein.sequence)
    assert (bare.part, bare.folds, bare.full) == ("val", set(), "")
    assert "third" not in data.domains
    assert ("copy", "whole") in [pair[:2] for pair in data.pairs["train"]]


@pytest.mark.parametrize(
    ("old", "new", "message"), [("val", "dev", "split is not"), ("1-80:", "", "RANGE:LABEL")]
)
def test_a_bad_table_of_chains_is_named(chains, old, new, message):
    folder, table = chains
    table.write_text(table.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        read_chains(folder, table, {})
