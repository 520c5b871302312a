import json
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
from sklearn.preprocessing import normalize
from tokenizers import Tokenizer

from swmd_spark.encoders import network
from swmd_spark.encoders.bert import Bert
from swmd_spark.encoders.encoder import Encoder, embed, find_files
from swmd_spark.encoders.pieces import Pieces
from swmd_spark.encoders.weights import Shape
from swmd_spark.kernels.tiles import has_tiles
from tests.encoders.test_hub import STATES, write_encoder

ONNX = "Xenova/all-MiniLM-L6-v2"
TEXTS = ["Where is my card?", "", "Wo ist meine Karte? 北京", "A long story, told again. " * 60, "Where is my cat?"]
CLS, QUERY, CAT, DOG = STATES[1:]


def four_tokens_long(folder, **settings):
    write_encoder(folder, **settings)
    (folder / "sentence_bert_config.json").write_text(json.dumps({"max_seq_length": 4, "do_lower_case": True}))
    return find_files(str(folder))


@pytest.mark.parametrize(
    ("settings", "windows", "expected"),
    [
        ({}, 1, CLS + 3 * CAT),
        ({}, 9, 3 * (CLS + 3 * CAT) / 4 + 2 * (CLS + 2 * DOG) / 3),
        ({"include_prompt": True}, 2, 2 * (CLS + QUERY) + 3 * CAT + DOG),
        ({"include_prompt": False}, 3, 3 * CAT + 2 * DOG),
    ],
)
def test_a_long_text_is_cut_or_read_in_windows(tmp_path, settings, windows, expected):
    vectors = embed(four_tokens_long(tmp_path, **settings), ["dog", "CAT cat cat dog dog"], windows=windows)
    np.testing.assert_allclose(vectors[1], expected / np.linalg.norm(expected), atol=1e-6)


def test_no_texts_give_no_rows(tmp_path):
    assert embed(four_tokens_long(tmp_path), []).shape == (0, Encoder(str(tmp_path)).dimensions) == (0, 64)


@pytest.mark.download
def test_the_start_of_a_text_gives_the_tokens_that_all_of_it_would():
    files, random = find_files(ONNX), np.random.default_rng(0)
    pieces, whole = Pieces(files), Tokenizer.from_file(str(files.paths[1]))
    whole.no_padding()
    whole.enable_truncation(16)
    for _ in range(100):
        text = "".join(random.choice(["international ", "zq", "北", " " * 30, "x" * 120 + " ", ". "], 200))
        assert pieces.of_text(text, 16, 1) == [whole.encode(text).ids]


@pytest.mark.download
@pytest.mark.parametrize("exact", [False, True])
def test_embeddings_are_the_graphs_and_have_the_same_bits_in_any_company(exact):
    files = replace(find_files(ONNX), exact=exact)
    session, tokenizer = onnxruntime.InferenceSession(files.paths[0]), Tokenizer.from_file(str(files.paths[1]))
    tokenizer.no_padding()
    tokenizer.enable_truncation(256)
    vectors = embed(files, TEXTS)
    for text, vector in zip(TEXTS, vectors, strict=True):
        ids = np.array([tokenizer.encode(text).ids])
        states = session.run(None, {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids})[0]
        assert np.linalg.norm(vector - normalize(states.mean(axis=1))) < (1e-5 if exact else 0.02)
        np.testing.assert_array_equal(embed(files, [text])[0], vector)
    crowd = [f"Where is my {number}?" for number in range(40)]
    np.testing.assert_array_equal(embed(files, TEXTS + crowd + TEXTS, threads=2)[-len(TEXTS) :], vectors)


@pytest.mark.download
@pytest.mark.skipif(not has_tiles(), reason="needs AMX")
def test_onnx_weights_go_to_the_kernels_only_if_they_pass_the_trial(tmp_path, monkeypatch):
    paths = find_files(ONNX).paths
    monkeypatch.setenv("SWMD_CACHE_DIR", str(tmp_path))
    assert isinstance(network.load_network(paths, exact=False), Bert)
    (note,) = tmp_path.rglob("*.shape")
    note.write_text("[[12")
    monkeypatch.setattr(Shape, "usual", lambda _: [Shape(6, 1e-12, 0), Shape(12, 1e-5, 2)])
    assert not isinstance(network.load_network(paths, exact=False), Bert)
