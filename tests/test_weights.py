import json
from dataclasses import asdict

import orbax.checkpoint as ocp
import pytest

import jaxthread
from jaxthread.io.locations import SHIPPED
from jaxthread.io.weights import read_weights, write_weights


def test_weights_survive_a_rewrite_and_a_newer_format_is_refused(tmp_path):
    shipped = read_weights(SHIPPED)
    for _ in range(2):
        write_weights(tmp_path, shipped)
    again = read_weights(tmp_path)
    assert (again.calibration, again.lddt) == (shipped.calibration, shipped.lddt)
    assert all(again.fingerprint(name) == shipped.fingerprint(name) for name in shipped.networks)
    assert len(list(tmp_path.iterdir())) == 2
    (tmp_path / "config.json").write_text('{"format": 99}')
    with pytest.raises(jaxthread.InputError, match="newer jaxthread"):
        read_weights(tmp_path)


def test_weights_of_format_1_still_align_search_and_model(capsid, examples, tmp_path):
    shipped = read_weights(SHIPPED)
    config, variables = shipped.network("drnf")
    arrays = {"projection": shipped.projection, "drnf": variables}
    ocp.PyTreeCheckpointer().save(tmp_path / "arrays-0", arrays)
    fit = {"right_pair": [1, 0, 0, 0, 0], "pair_tm": [1, 0, 0, 0, 0], "same_fold": [1, -5, 0, 0]}
    old = {"language": asdict(shipped.language), "drnf": asdict(config), "calibration": fit}
    (tmp_path / "config.json").write_text(json.dumps({"format": 1, "arrays": "arrays-0", **old}))

    template = examples / "templates/1A8O.pdb.gz"
    (hit,) = jaxthread.search(capsid.sequence[5:], template, weights=tmp_path)
    assert hit.alignment.pairs.tolist() == [[i, i + 5] for i in range(65)]
    assert (
        jaxthread.tm_score(
            jaxthread.build_model(hit.alignment).alpha_carbons, capsid.alpha_carbons[5:]
        )
        > 0.9
    )
    with pytest.raises(jaxthread.InputError, match="no ndthreader network"):
        jaxthread.align(capsid.sequence, capsid, weights=tmp_path, method="ndthreader")
