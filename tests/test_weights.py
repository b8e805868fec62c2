import json
from dataclasses import asdict

import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest

import jaxthread
from jaxthread.features.inputs import DistanceInputs, query_inputs, stack, structure_arrays
from jaxthread.io.locations import SHIPPED
from jaxthread.io.weights import CONFIGS, read_weights, write_weights
from jaxthread.nets.distogram import CHANNELS, DistogramNet
from jaxthread.nets.language import Embedding
from jaxthread.nets.ndthreader import Ndthreader

OLD_SIZES = {
    "distogram": {"width": 8, "blocks": 1, "products": 1, "pair_width": 8, "pair_blocks": 1},
    "ndthreader": {"width": 8, "blocks": 1, "geometry_width": 8, "geometry_rounds": 1}
    | {"vector_width": 8, "heads": 1, "rounds": 2, "pair_width": 4, "pair_blocks": 1},
}
UNSTATED_SIZES = {
    "distogram": {"mixtures": 16, "disorder": False, "narrowing": 1, "averages": 2}
    | {"triangle_width": 0},
    "ndthreader": {"dilated": False, "shells": 6, "potential_width": 24},
}
"""Formats 2 and 3 have no keys for these."""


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


@pytest.mark.parametrize("version", [2, 3])
def test_weights_that_lack_the_later_sizes_still_align(capsid, tmp_path, version):
    shipped, rng = read_weights(SHIPPED), np.random.default_rng(0)
    configs = {name: CONFIGS[name](**OLD_SIZES[name], **UNSTATED_SIZES[name]) for name in OLD_SIZES}
    blank = Embedding(np.zeros((70, 4, shipped.language.width)), np.zeros((70, 70, 16)))
    query, template = stack([[query_inputs(capsid, blank, 70), structure_arrays(capsid, 70)]])
    read = DistanceInputs(query.evidence, np.zeros((1, 70, 70, CHANNELS)))

    def drawn(model, *inputs):
        shapes = jax.eval_shape(model.init, jax.random.key(0), *inputs)
        return {
            "params": jax.tree.map(
                lambda a: rng.normal(0, 0.02, a.shape).astype("f4"), shapes["params"]
            ),
            "statistics": jax.tree.map(lambda a: np.ones(a.shape, "f4"), shapes["statistics"]),
        }

    arrays = {
        "projection": shipped.projection[..., :16].copy(),
        "distogram": drawn(DistogramNet(configs["distogram"]), query),
        "ndthreader": drawn(Ndthreader(configs["ndthreader"]), read, template),
    }
    ocp.PyTreeCheckpointer().save(tmp_path / "arrays-0", arrays)
    old = {"language": asdict(shipped.language), "networks": OLD_SIZES, "calibration": {}}
    (tmp_path / "config.json").write_text(
        json.dumps({"format": version, "arrays": "arrays-0", **old})
    )

    assert {name: net.config for name, net in read_weights(tmp_path).networks.items()} == configs
    alignment = jaxthread.align(capsid.sequence, capsid, weights=tmp_path)
    assert len(alignment.pairs)
    assert (np.diff(alignment.pairs, axis=0) > 0).all()
    assert np.isfinite([alignment.score, *alignment.confidence]).all()
