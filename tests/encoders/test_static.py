"""Static models: those of model2vec and sentence-transformers, and those that a job distils."""

import numpy as np
import pytest
from safetensors.numpy import save_file
from sklearn.preprocessing import normalize

from swmd_spark.encoders.encoder import EncoderVectors, embed, find_files
from swmd_spark.encoders.inference import load
from swmd_spark.progress import Progress
from tests.encoders.test_bert import random_weights, write_bert
from tests.encoders.test_embedding import write_settings
from tests.encoders.test_hub import STATES, write_encoder, write_tokenizer

TEXTS = ["cat dog dog", "unheard cat", "cat cat cat dog", ""]
UNKNOWN, CLS, QUERY, CAT, DOG = STATES


@pytest.mark.parametrize("quantised", [False, True])
def test_model2vec_drops_unknown_tokens_and_has_a_limit(tmp_path, quantised):
    write_tokenizer(tmp_path)
    write_settings(tmp_path, {"config.json": {"model_type": "model2vec", "max_length": 3}})
    tensors = {"embeddings": STATES}
    if quantised:
        tensors = {"embeddings": STATES[3:] / 2, "mapping": np.array([1, 1, 1, 0, 1]), "weights": np.full(5, 2.0)}
    save_file(tensors, tmp_path / "model.safetensors")
    expected = normalize([CAT + 2 * DOG, CAT, CAT, 0 * CAT])
    np.testing.assert_allclose(embed(find_files(str(tmp_path), "int8"), TEXTS), expected, atol=1e-6)
    found = EncoderVectors.open(f"hf:{tmp_path}").lookup(["dog", "unheard"], Progress())
    assert found.words == ["dog"]
    np.testing.assert_allclose(found.vectors, [DOG])


def test_sentence_transformers_keeps_them(tmp_path):
    write_tokenizer(tmp_path / "0_StaticEmbedding")
    save_file({"embedding.weight": STATES}, tmp_path / "0_StaticEmbedding/model.safetensors")
    module = {"path": "0_StaticEmbedding", "type": "sentence_transformers.models.StaticEmbedding"}
    write_settings(tmp_path, {"modules.json": [module]})
    expected = normalize([CAT + 2 * DOG, UNKNOWN + CAT, 3 * CAT + DOG, 0 * CAT])
    np.testing.assert_allclose(embed(find_files(str(tmp_path)), TEXTS), expected, atol=1e-6)


def test_a_distilled_model_weighs_centred_tokens_by_their_rank(tmp_path):
    files = find_files(f"{write_encoder(tmp_path)}+static")
    cat, dog = STATES[3:] - STATES[2:].mean(axis=0)
    expected = normalize([cat * 4 / 10_004 + 2 * dog * 5 / 10_005])
    np.testing.assert_allclose(embed(files, TEXTS)[:1], expected, atol=1e-5)
    np.testing.assert_array_equal(embed(files, TEXTS[:1]), embed(files, TEXTS)[:1])
    assert files.digest() != find_files(str(tmp_path)).digest()


def test_a_transformer_offers_its_input_embeddings(tmp_path):
    weights = random_weights(64, 128)
    table = load(find_files(str(write_bert(tmp_path, weights)))).token_vectors()
    np.testing.assert_array_equal(table, weights["embeddings.word_embeddings.weight"])
