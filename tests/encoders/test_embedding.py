"""Embeddings follow a model's sentence-transformers settings, or the model is refused."""

import json

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from safetensors.numpy import save_file
from tokenizers import Tokenizer

from swmd_spark.encoders.encoder import EncoderVectors, embed, find_files
from swmd_spark.encoders.inference import load
from swmd_spark.encoders.pieces import Pieces
from swmd_spark.errors import InputError
from swmd_spark.settings.distance import DEFAULT_VECTORS
from tests.encoders.test_hub import STATES, write_encoder, write_tokenizer

DEFAULT = DEFAULT_VECTORS.removeprefix("hf:")
TEXTS = ["Where is my card?", "", "Wo ist meine Karte? 北京", "A long story, told again. " * 60, "Where is my cat?"]
CLS, QUERY, CAT, DOG = STATES[1:]
DENSE = np.random.default_rng(1).normal(size=(8, 64)).astype(np.float32) / 8


def write_settings(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    return folder


def modules(*kinds):
    listed = enumerate(["Transformer", "Pooling", *kinds])
    return [{"path": f"{number}_{kind}", "type": f"sentence_transformers.models.{kind}"} for number, kind in listed]


def write_dense(folder, *kinds, **config):
    place = f"{len(kinds) + 2}_Dense"
    write_settings(write_encoder(folder), {"modules.json": modules(*kinds, "Dense"), f"{place}/config.json": config})
    save_file({"linear.weight": DENSE, "linear.bias": DENSE[:, 0].copy()}, folder / place / "model.safetensors")
    return folder


def assert_embeds(folder, text, expected, **options):
    (vector,) = embed(find_files(str(folder)), [text], **options)
    np.testing.assert_allclose(vector, expected / np.linalg.norm(expected), atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, CLS + CAT),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, CLS),
        ({"pooling_mode_max_tokens": True}, np.maximum(CLS, CAT)),
        ({"pooling_mode_lasttoken": True}, CAT),
        ({"pooling_mode_weightedmean_tokens": True}, CLS + 2 * CAT),
        ({"pooling_mode": ["cls", "lasttoken"]}, np.append(CLS, CAT)),
        ({"include_prompt": True}, CLS + QUERY + CAT),
        ({"include_prompt": False}, CAT),
    ],
)
def test_the_pooling_and_the_prompt_are_the_encoders_own(tmp_path, settings, expected):
    assert_embeds(write_encoder(tmp_path, **settings), "cat", expected)


@pytest.mark.parametrize(
    "files",
    [
        {"sentence_bert_config.json": {"max_seq_length": 4}, "tokenizer_config.json": {"model_max_length": 2}},
        {"tokenizer_config.json": {"model_max_length": 4}},
        {"tokenizer_config.json": {"model_max_length": 10**30}, "config.json": {"max_position_embeddings": 4}},
        {"config.json": {"max_position_embeddings": 6, "model_type": "roberta"}},
    ],
)
def test_a_long_text_is_cut_wherever_the_limit_is_stored(tmp_path, files):
    assert_embeds(write_settings(write_encoder(tmp_path), files), "cat cat dog cat cat", CLS + 2 * CAT + DOG)


def test_lower_casing_the_prompts_of_retrieval_and_fewer_dimensions(tmp_path):
    model = {"prompts": {"query": "Query ", "document": "", "passage": "dog "}, "truncate_dim": 9}
    files = {"config_sentence_transformers.json": model, "sentence_bert_config.json": {"do_lower_case": True}}
    write_settings(write_encoder(tmp_path), files)
    for role, prompt in {None: 0, "query": QUERY, "passage": DOG}.items():
        assert_embeds(tmp_path, "CAT", (CLS + prompt + CAT)[:9], role=role)
    assert embed(find_files(str(tmp_path)), []).shape == (0, EncoderVectors.open(str(tmp_path)).dimensions) == (0, 9)


def test_dense_modules_are_applied_except_for_folders_that_were_built_without_them(tmp_path):
    mean = (CLS + CAT) / 2
    assert_embeds(write_dense(tmp_path / "a"), "cat", np.tanh(DENSE @ mean + DENSE[:, 0]))
    linear = write_dense(tmp_path / "b", "Normalize", activation_function="torch.nn.modules.linear.Identity")
    assert_embeds(linear, "cat", DENSE @ mean / np.linalg.norm(mean) + DENSE[:, 0])
    assert next(EncoderVectors.candidates(f"hf:{linear}", "a fingerprint of format 2")).dimensions == 64


def test_what_cannot_be_followed_is_refused(tmp_path):
    refused = {
        "the module .*LSTM": write_settings(write_encoder(tmp_path / "a"), {"modules.json": modules("LSTM")}),
        "lacks .*2_Dense": write_settings(write_encoder(tmp_path / "b"), {"modules.json": modules("Dense")}),
        "activation Mish": write_dense(tmp_path / "c", activation_function="torch.nn.Mish"),
        "residual": write_dense(tmp_path / "d", use_residual=True),
        r"needs tokenizer\.json": tmp_path,
    }
    for cause, folder in refused.items():
        with pytest.raises(InputError, match=cause):
            find_files(str(folder))
    with pytest.raises(InputError, match="only in float32"):
        find_files(str(write_encoder(tmp_path / "e")), "int8")


def write_exported(folder, second_input):
    """As recent exporters write it: 32-bit positions, a pooled output that is not the first, and model.onnx.data."""
    write_tokenizer(folder)
    nodes = [
        helper.make_node("Gather", ["table", "input_ids"], ["token_embeddings"]),
        helper.make_node("Gather", ["table", second_input], ["places"]),
        helper.make_node("Mul", ["token_embeddings", "places"], ["products"]),
        helper.make_node("ReduceMax", ["products"], ["sentence_embedding"], axes=[1], keepdims=0),
    ]
    kinds = {"input_ids": onnx.TensorProto.INT64, second_input: onnx.TensorProto.INT32}
    inputs = [helper.make_tensor_value_info(name, kind, [None, None]) for name, kind in kinds.items()]
    outputs = [helper.make_empty_tensor_value_info(name) for name in ("token_embeddings", "sentence_embedding")]
    graph = helper.make_graph(nodes, "encoder", inputs, outputs, [numpy_helper.from_array(STATES, "table")])
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="model.onnx.data")
    return folder


def test_an_onnx_models_own_pooling_positions_and_external_weights(tmp_path):
    folder = write_exported(tmp_path / "a", "position_ids")
    assert_embeds(folder, "cat", np.maximum(CLS * STATES[0], CAT * STATES[1]))

    files = find_files(str(folder))
    expected = embed(files, ["dog"])
    copies = [path.rename(tmp_path / f"copy-{number}") for number, path in enumerate(files.paths)]  # as on Spark
    np.testing.assert_array_equal(embed(files.at(copies), ["dog"]), expected)
    np.testing.assert_array_equal(load(files.at(copies)).token_vectors(), STATES)

    assert find_files(str(write_exported(folder, "position_ids"))).digest() == files.digest()
    (folder / "model.onnx.data").write_bytes((-STATES).tobytes())
    assert find_files(str(folder)).digest() != files.digest()
    with pytest.raises(InputError, match="needs the input task_id"):
        embed(find_files(str(write_exported(tmp_path / "b", "task_id"))), ["cat"])


@pytest.mark.download
def test_the_start_of_a_text_gives_the_tokens_that_all_of_it_would():
    files = find_files(DEFAULT)
    whole = Tokenizer.from_file(str(files.tokenizer))
    whole.no_padding()
    whole.enable_truncation(256)
    random = np.random.default_rng(0)
    for _ in range(10):
        text = "".join(random.choice(["international ", "zq", "北", " " * 30, "x" * 120 + " ", ". "], 1000))
        assert Pieces(files, "").of_text(text) == whole.encode(text).ids


@pytest.mark.download
@pytest.mark.parametrize(("precision", "least_cosine"), [("float32", 0.999999), ("auto", 0.97)])
def test_embeddings_are_those_of_an_onnx_export_and_have_the_same_bits_in_any_company(precision, least_cosine):
    files = find_files(DEFAULT, precision)
    vectors = embed(files, TEXTS)
    exported = embed(find_files("Xenova/all-MiniLM-L6-v2"), TEXTS[:3])
    assert (vectors[:3] * exported).sum(axis=1).min() > least_cosine
    np.testing.assert_array_equal([embed(files, [text])[0] for text in TEXTS], vectors)
    crowd = [f"Where is my {number}?" for number in range(40)]
    np.testing.assert_array_equal(embed(files, TEXTS + crowd + TEXTS, threads=2)[-len(TEXTS) :], vectors)
