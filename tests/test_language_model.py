import json
from dataclasses import replace

import huggingface_hub
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from safetensors.numpy import load_file, save_file

from jaxthread import InputError
from jaxthread.aligners.embedding import BatchedLanguageModel
from jaxthread.aligners.loading import load_aligner, weights_of
from jaxthread.features.residues import one_hot
from jaxthread.io import esm_files
from jaxthread.io.esm_files import REVISIONS, fetch, read_esm, read_language_model
from jaxthread.io.weights import Network, Weights
from jaxthread.nets.language import WINDOW, LanguageConfig, window_starts

UBIQUITIN = "MQIFVKTLTGKTITLEVEPSDTIENVKAKIQDKEGIPPDQQRLIFAGKQLEDGRTLSDYNIQKESTLHLVLRLRGG"
# From transformers 5.27.1: residues 0, 40 and 75; layers 13, 20, 25 and 30; channels 0 and 333.
HIDDEN = [
    [[-0.4712, -1.3292], [-5.5800, 3.6126], [-9.2667, 5.1755], [-0.2478, -0.0749]],
    [[0.1874, -1.4068], [-3.7443, 1.0296], [1.0847, -1.1099], [-0.2058, 0.1172]],
    [[-0.4170, 2.0944], [1.1885, -2.0657], [4.5693, -3.3304], [-0.2441, 0.4456]],
]
CONTACTS = {(2, 14): 0.86047, (4, 66): 0.17178, (22, 53): 0.16817, (10, 50): 0.00413}
ONE_LAYER = LanguageConfig(layers=(1,))


@pytest.fixture(scope="module")
def one_layer_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("esm")
    tensors = jax.device_get(read_esm(ONE_LAYER.repository)[1])
    kept = {name: t for name, t in tensors.items() if ".layer." not in name or ".layer.0." in name}
    head = "esm.contact_head.regression.weight"
    save_file(kept | {head: kept[head][:, :20]}, folder / "model.safetensors")
    sizes = {"hidden_size": 640, "num_hidden_layers": 1, "num_attention_heads": 20}
    (folder / "config.json").write_text(json.dumps(sizes))
    return folder


def embed(sequences, config=ONE_LAYER, folder=None):
    """By index, with the mixture of ESM-2's own contact head."""
    language = BatchedLanguageModel(Weights(config, np.zeros(0)), folder)
    return dict(
        language.embed(sequences, np.asarray(language.model.here().contact_weight)[..., None])
    )


def test_outputs_are_those_of_transformers():
    hidden, attention = embed([UBIQUITIN], LanguageConfig())[0]
    model = read_language_model(LanguageConfig(), None)
    assert_allclose(hidden[[0, 40, 75]][..., [0, 333]], HIDDEN, atol=5e-4)
    contacts = jax.nn.sigmoid(attention[..., 0] + model.contact_bias)
    assert_allclose([contacts[pair] for pair in CONTACTS], list(CONTACTS.values()), atol=1e-4)


def test_a_batch_gives_what_each_sequence_gives_alone(one_layer_folder):
    sequences = [UBIQUITIN[: 30 - i] for i in range(17)]
    together = embed(sequences, folder=one_layer_folder)
    alone = embed([sequences[9]], folder=one_layer_folder)[0]
    for a, b in zip(together[9], alone, strict=True):
        assert_allclose(a, b, atol=1e-4)


def test_past_the_window_each_residue_comes_from_windows_that_hold_it(one_layer_folder):
    long = (UBIQUITIN * 16)[:1200]
    found = embed([long[:WINDOW], long, long[-WINDOW:]], folder=one_layer_folder)
    first, whole, last = (found[i] for i in range(3))
    assert_allclose(whole.hidden[:178], first.hidden[:178], atol=1e-4)
    assert_allclose(whole.hidden[-178:], last.hidden[-178:], atol=1e-4)
    assert_allclose(whole.attention[:178, :WINDOW], first.attention[:178], atol=1e-4)
    assert not whole.attention[:178, WINDOW:].any()

    model = read_language_model(ONE_LAYER, one_layer_folder)
    inputs = one_hot(long)[None], np.array([len(long)], np.int32), model.contact_weight[..., None]
    for traced, plain in zip(jax.jit(type(model).__call__)(model, *inputs), whole, strict=True):
        assert_allclose(traced[0], plain, atol=1e-4)


@pytest.mark.parametrize("length", [1, WINDOW, WINDOW + 1, 1533, 1534, 4000])
def test_windows_cover_the_sequence_and_overlap_by_half(length):
    starts = window_starts(length)
    assert (starts[0], starts[-1]) == (0, max(0, length - WINDOW))
    assert (np.diff(starts) <= WINDOW // 2).all()


def test_with_no_network_and_no_cache_it_says_what_to_download(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match=r"safetensors from .*esm2_t30.*--language-model"):
        read_esm(LanguageConfig().repository)


def test_a_wrong_folder_is_refused(one_layer_folder, tmp_path):
    with pytest.raises(InputError, match=r"needs config\.json"):
        read_language_model(LanguageConfig(), tmp_path)
    with pytest.raises(InputError, match="not this model"):
        read_language_model(LanguageConfig(), one_layer_folder)


def test_the_pinned_revision_is_downloaded_once(monkeypatch, tmp_path):
    asked, repository = [], LanguageConfig().repository

    def download(*arguments, revision, **how):
        asked.append(revision)
        return huggingface_hub.hf_hub_download(*arguments, revision=revision, **how)

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(esm_files, "hf_hub_download", download)
    first, second = (fetch(repository, "config.json") for _ in range(2))
    assert asked == [REVISIONS[repository]] == [first.parent.name]
    assert first == second
    assert first.is_relative_to(tmp_path)
    assert json.loads(first.read_text())["hidden_size"] == LanguageConfig().width


@pytest.mark.parametrize("by_variable", [False, True])
def test_two_folders_share_no_encoding(
    one_layer_folder, capsid, tmp_path, monkeypatch, by_variable
):
    tensors = load_file(one_layer_folder / "model.safetensors")
    tensors["esm.embeddings.word_embeddings.weight"] *= -1
    save_file(tensors, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text((one_layer_folder / "config.json").read_text())
    config, stored = weights_of(None).network("knn")
    one_layer = stored | {"from_language": stored["from_language"][: ONE_LAYER.width]}
    networks = {"knn": Network(config, one_layer)}
    weights = replace(weights_of(None), language=ONE_LAYER, networks=networks)

    def encoding(folder):
        if by_variable:
            monkeypatch.setenv("JAXTHREAD_LANGUAGE_MODEL", str(folder))
        aligner = load_aligner("knn", weights, None if by_variable else folder)
        return aligner.encode_queries([capsid])[0].encoding.vectors

    first, other, again = map(encoding, (one_layer_folder, tmp_path, one_layer_folder))
    assert not np.allclose(first, other, atol=1e-3)
    assert_allclose(first, again)
